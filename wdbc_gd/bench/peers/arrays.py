"""The pass and the lab's descent in JAX and PyTorch."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numba
import numpy as np

from ..measure.contest import Call, Field, timed
from ..measure.plain import TERMS, descent_loop, two_products
from ..results import Device


class ArrayPeer(NamedTuple):
    """Each builder returns a call that waits for its result, or None if it lacks the device."""

    name: str
    one_pass: Callable[[Device, str, np.ndarray, np.ndarray, np.ndarray], Call | None]
    descent: Callable[[Device, np.ndarray, np.ndarray, np.ndarray, float, int], Call | None]
    to_host: Callable[[Any], np.ndarray]

    def name_on(self, device: Device) -> str:
        return f"{self.name} GPU" if device == "gpu" else self.name


def array_peers(field: Field, device: Device) -> list[ArrayPeer]:
    peers = []
    # JAX cannot be held to fewer threads than the machine has.
    if field.has_peer("jax") and (
        device == "gpu" or field.threads == numba.config.NUMBA_DEFAULT_NUM_THREADS
    ):
        peers.append(ArrayPeer("JAX", _jax_pass, _jax_descent, np.asarray))
    if field.has_peer("torch"):
        peers.append(ArrayPeer("PyTorch", _torch_pass, _torch_descent, lambda t: t.cpu().numpy()))
    return peers


def _fastest(calls: list[Call]) -> Call:
    return min(calls, key=lambda call: min(timed(call)[1] for _ in range(4)))


def _jax_arrays(device: Device, *arrays: np.ndarray) -> list[Any] | None:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or it takes most of the card
    import jax

    jax.config.update("jax_enable_x64", True)
    try:
        target = jax.devices(device)[0]
    except RuntimeError:
        return None
    return [jax.device_put(array, target) for array in arrays]


def _jax_pass(
    device: Device, loss: str, X: np.ndarray, y: np.ndarray, w: np.ndarray
) -> Call | None:
    # JAX stores every matrix by rows, so Fortran order is its transpose.
    transposed = bool(np.isfortran(X))
    arrays = _jax_arrays(device, X.T if transposed else X, y, w)
    if arrays is None:
        return None
    import jax

    def with_products(stored: Any, y: Any, w: Any) -> tuple[Any, Any]:
        value, slopes = TERMS[loss](jax.numpy, w @ stored if transposed else stored @ w, y)
        return value, stored @ slopes if transposed else slopes @ stored

    def with_sums(stored: Any, y: Any, w: Any) -> tuple[Any, Any]:
        X = stored.T if transposed else stored
        value, slopes = TERMS[loss](jax.numpy, (X * w).sum(axis=1), y)
        return value, (X * slopes[:, None]).sum(axis=0)

    def run(jitted: Callable[..., Any]) -> tuple[Any, Any]:
        value, gradient = jitted(*arrays)
        return value, gradient.block_until_ready()

    # XLA compiles the two spellings differently, and either can win.
    return _fastest([partial(run, jax.jit(spelling)) for spelling in (with_products, with_sums)])


def _jax_descent(
    device: Device, A: np.ndarray, b: np.ndarray, w: np.ndarray, sigma: float, steps: int
) -> Call | None:
    arrays = _jax_arrays(device, A, b, w)
    if arrays is None:
        return None
    import jax

    @jax.jit
    def descend(A: Any, b: Any, w: Any) -> Any:
        return jax.lax.fori_loop(0, steps, lambda _, w: w - 2 * sigma * ((A @ w - b) @ A), w)

    return lambda: descend(*arrays).block_until_ready()


def _torch_call(device: Device, function: Callable[..., Any], *arrays: np.ndarray) -> Call | None:
    import torch

    if device == "gpu" and not torch.cuda.is_available():
        return None
    tensors = [torch.from_numpy(array).to("cuda" if device == "gpu" else "cpu") for array in arrays]

    def call() -> Any:
        with torch.inference_mode():
            result = function(*tensors)
        if device == "gpu":
            torch.cuda.synchronize()
        return result

    return call


def _torch_pass(
    device: Device, loss: str, X: np.ndarray, y: np.ndarray, w: np.ndarray
) -> Call | None:
    import torch

    return _torch_call(device, partial(two_products, torch, loss), X, y, w)


def _torch_descent(
    device: Device, A: np.ndarray, b: np.ndarray, w: np.ndarray, sigma: float, steps: int
) -> Call | None:
    return _torch_call(device, partial(descent_loop, sigma=sigma, steps=steps), A, b, w)
