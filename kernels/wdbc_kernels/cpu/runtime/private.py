"""Every name of numba's that its documentation does not promise. A test names any that has gone."""

import os
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
from numba.core import cgutils as cgutils
from numba.core import serialize
from numba.core.caching import NullCache as NullCache
from numba.core.ccallback import CFunc
from numba.core.compiler import CompileResult
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.np.ufunc import parallel

from ...costs import cores


def target() -> tuple[str, str, str]:
    """The system, the processor and its features, for which code is compiled."""
    return cpu_target.target_context.codegen().magic_tuple()


def frozen(compiled: Any) -> bytes:
    """A compiled function as a pickle, whose contents `thawed` takes."""
    if compiled.library.has_dynamic_globals:
        raise AssertionError(f"{compiled.fndesc.qualname} holds an address of this process")
    return serialize.dumps(compiled._reduce())


def thawed(context: Any, parts: tuple[Any, ...]) -> Any:
    rtsys.initialize(context)
    return CompileResult._rebuild(context, *parts)


def with_cache(dispatcher: Any, cache: Any) -> Any:
    dispatcher._cache = cache
    return dispatcher


def c_function(function: Callable[..., Any], signature: Any, options: dict[str, Any]) -> Any:
    """As `numba.cfunc`, but not yet compiled, so that it can be given a cache."""
    return CFunc(function, (signature.args, signature.return_type), {}, options)


def ignoring_constants(dispatcher: Any) -> Any:
    """numba would compile the function again for each constant that a caller passes."""
    resolve = dispatcher.get_call_template
    dispatcher.get_call_template = lambda arguments, keywords: resolve(
        tuple(map(numba.types.unliteral, arguments)), keywords
    )
    return dispatcher


def call_compiled(context: Any, builder: Any, compiled: Any, arguments: list[Any]) -> None:
    """Generate a call of a compiled function that cannot raise."""
    context.add_linking_libs([compiled.library])
    context.call_internal_no_propagate(builder, compiled.fndesc, compiled.signature, arguments)


def thread_count() -> int:
    """numba's setting: NUMBA_NUM_THREADS, or `numba.set_num_threads` in this thread."""
    if parallel._is_initialized:  # asking sooner would start numba's own threads
        # The public function takes a lock, which a forked child could inherit held.
        count = int(parallel._get_num_threads())
        if count != numba.config.NUMBA_NUM_THREADS:
            return count
    return _default_threads()


@cache
def _default_threads() -> int:
    """numba counts the cores, but threads beyond a container's quota only get it throttled."""
    most = numba.config.NUMBA_NUM_THREADS
    return most if "NUMBA_NUM_THREADS" in os.environ else min(most, cores())
