"""Users' own passes, named on the command line as `module:function`."""

import os
import pkgutil
import sys

from ..measure.contest import Guest


def load_guest(name: str) -> Guest:
    module, _, function = name.partition(":")
    if not module or not function or module.endswith(".py"):
        raise ValueError(f"a contestant is module:function, like mine:one_pass, not {name!r}")
    if os.getcwd() not in sys.path:  # last, so that the folder cannot replace installed code
        sys.path.append(os.getcwd())
    try:
        build = pkgutil.resolve_name(name)
    except Exception as error:  # the module's own code may fail in any way
        raise ValueError(
            f"cannot load the contestant {name}: {type(error).__name__}: {error}"
        ) from None
    if not callable(build):
        raise ValueError(f"the contestant {name} is not a function of X, y and a loss's name")
    return Guest(name, build)
