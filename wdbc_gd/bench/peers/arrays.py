"""The pass and the lab's descent in JAX and PyTorch."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numba
import numpy as np

from ..measure.contest import Call, Contestant, Field, optional_peer, timed
from ..measure.plain import descent_loop, terms, two_products
from ..results import Device, Entry

Enter = Callable[[Entry, Call], Contestant]  # checks the call's result


def to_host(array: Any) -> np.ndarray:
    """From any array library."""
    return np.asarray(getattr(array, "cpu", getattr(array, "get", lambda: array))())


def _jax(device: Device, spellings: Sequence[Callable[..., Any]], *arrays: Any) -> Call | None:
    """XLA compiles spellings differently, and any can win. Each takes the module first."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or it takes most of the card
    import jax

    jax.config.update("jax_enable_x64", True)
    try:
        placed = jax.device_put(arrays, jax.devices(device)[0])
    except RuntimeError:
        return None

    def run(jitted: Callable[..., Any]) -> Any:
        result = jitted(*placed)
        (result[1] if isinstance(result, tuple) else result).block_until_ready()
        return result

    calls = [partial(run, jax.jit(partial(spelling, jax))) for spelling in spellings]
    return min(calls, key=lambda call: min(timed(call)[1] for _ in range(4)))


def _torch(device: Device, function: Callable[..., Any], *arrays: np.ndarray) -> Call | None:
    import torch

    if device == "gpu" and not torch.cuda.is_available():
        return None
    tensors = [torch.from_numpy(array).to("cuda" if device == "gpu" else "cpu") for array in arrays]

    def call() -> Any:
        with torch.inference_mode():
            result = function(torch, *tensors)
        if device == "gpu":
            torch.cuda.synchronize()
        return result

    return call


def _peers(field: Field, enter: Enter, jax: Sequence[Any], torch: Sequence[Any]) -> list[Any]:
    """Given the arguments of `_jax` and `_torch`."""
    found = []
    every_core = field.threads == numba.config.NUMBA_DEFAULT_NUM_THREADS  # JAX takes no fewer
    for device in field.devices:
        with_jax = field.has_peer("jax") and (every_core or device == "gpu")
        for name, wanted, build in (
            ("JAX", with_jax, partial(_jax, device, *jax)),
            ("PyTorch", field.has_peer("torch"), partial(_torch, device, *torch)),
        ):
            with optional_peer(name := name + " GPU" * (device == "gpu")):
                if wanted and (call := build()):
                    found.append(enter(Entry(name, "peer", device), call))
    return found


def pass_peers(field: Field, enter: Enter, loss: str, X: Any, y: Any, w: Any) -> list[Contestant]:
    transposed = bool(np.isfortran(X))  # JAX stores every matrix by rows

    def with_products(jax: Any, stored: Any, y: Any, w: Any) -> tuple[Any, Any]:
        value, slopes = terms(jax.numpy, loss, w @ stored if transposed else stored @ w, y)
        return value, stored @ slopes if transposed else slopes @ stored

    def with_sums(jax: Any, stored: Any, y: Any, w: Any) -> tuple[Any, Any]:
        X = stored.T if transposed else stored
        value, slopes = terms(jax.numpy, loss, (X * w).sum(axis=1), y)
        return value, (X * slopes[:, None]).sum(axis=0)

    jax = [with_products, with_sums], X.T if transposed else X, y, w
    return _peers(field, enter, jax, (lambda xp, *rows: two_products(xp, loss, *rows), X, y, w))


def descent_peers(field: Field, enter: Enter, sigma: float, steps: int, *arrays: Any) -> list[Any]:
    def jitted(jax: Any, A: Any, b: Any, w: Any) -> Any:
        return jax.lax.fori_loop(0, steps, lambda _, w: w - 2 * sigma * ((A @ w - b) @ A), w)

    torch = lambda _, A, b, w: descent_loop(A, b, w, sigma, steps), *arrays
    return _peers(field, enter, ([jitted], *arrays), torch)
