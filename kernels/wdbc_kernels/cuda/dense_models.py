"""Many models on dense rows: one fused read if registers hold them, or else products by cuBLAS."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from .cublas import LARGEST_PITCH, high_and_low, multiply
from .device import Array, Device
from .models import FLOAT32, FLOAT64, Mode, Models
from .plan import MOST_MODELS, TILE_THREADS, WIDEST_MANY, ceil_div, many_tiling

# Of a chunk's scores and its converted rows: enough to fill a large card, in 512 MiB at most.
CHUNK_ENTRIES = 1 << 26
_MOST_CHUNK_ROWS = 1 << 17  # that are added in float32
_TILE_BLOCKS = 4  # for each multiprocessor


def model_sums(device: Device, X: Array, models: Models) -> Array:
    """A column for each model: its gradient, and then its loss."""
    columns, size, lines = X.shape[1], models.size, models.W[:-1]
    if _holds(X, size):
        sums = device.empty((columns + 2, size))
        device.add_partials(fused_models(device, X, models, None), sums)
        return sums
    padded, tf32 = lines.shape[1], models.real == FLOAT32 and device.has_tf32
    lines = high_and_low(device, lines) if tf32 else lines
    most = _chunk_rows(X, lines.shape[1])
    buffer, partials = (
        device.empty((most, lines.shape[1]), models.real),
        models.no_totals(device, most),
    )
    gradient, part = device.zeros((columns, padded)), device.empty((columns, padded), models.real)
    for start, rows in _chunks(X, most, models.real):
        scores = multiply(device, rows, lines, buffer[: len(rows)])
        models.to_factors(device, scores, partials, start, models.W[-1], tf32)
        gradient += multiply(device, rows.T, scores[:, :padded], part)
    sums = device.empty((columns + 2, size))
    sums[:-2] = gradient[:, :size]
    device.add_partials(partials, sums[-2:])
    return sums


def model_scores(device: Device, X: Array, models: Models, carried: Array | None = None) -> Array:
    """A line for each row, in float64. They are added to those in `carried`, if there are any."""
    scores = device.empty((len(X), models.size)) if carried is None else carried
    if _holds(X, models.size):
        plain = Models(Mode.SCORES, models.size, models.W)
        fused_models(device, X, plain, scores, adds=carried is not None)
        return scores
    lines = models.W[:, : models.size]
    for start, rows in _chunks(X, _chunk_rows(X, 0), FLOAT64):
        multiply(device, rows, lines[:-1], scores[start : start + len(rows)], carried is not None)
    scores += lines[-1]
    return scores


def column_products(device: Device, X: Array, factors: Array) -> Array:
    """Xᵀ · factors, for contiguous float64 factors with a line for each row."""
    sums = device.empty((X.shape[1] + 2, size := factors.shape[1]))
    if _holds(X, size):
        device.add_partials(fused_models(device, X, Models(Mode.FACTORS, size), factors), sums)
        return sums[:-2]
    for start, rows in _chunks(X, _chunk_rows(X, 0), FLOAT64):
        multiply(device, rows.T, factors[start : start + len(rows)], sums[:-2], start > 0)
    return sums[:-2]


def fused_models(
    device: Device, X: Array, models: Models, carried: Array | None, adds: bool = True
) -> Array:
    """Partial sums, for as many columns and models as registers hold: `kernels/dense_many.cu`."""
    (count, columns), kept = X.shape, np.result_type(FLOAT32, X.dtype)
    sizes = many_tiling(columns, models.size, kept, models.real)
    kernels = models.program("dense_many", Stored=X.dtype, Kept=kept, **sizes)
    blocks = min(ceil_div(count, sizes["ROWS"]), _TILE_BLOCKS * device.multiprocessors)
    partials = device.empty((blocks, (columns + 2) * models.size))
    matrix = X, X.strides[0] // X.itemsize, columns, count
    given = models.size, models.W, models.addresses, models.parameters
    arguments = *matrix, *given, carried, adds and carried is not None, partials
    device.launch(kernels, "dense_many", blocks, TILE_THREADS, *arguments)
    return partials


def _holds(X: Array, models: int) -> bool:
    return X.shape[1] <= WIDEST_MANY and models <= MOST_MODELS


def _chunk_rows(X: Array, scores: int) -> int:
    return min(ceil_div(CHUNK_ENTRIES, X.shape[1] + scores), _MOST_CHUNK_ROWS, len(X))


def _chunks(X: Array, most: int, real: np.dtype) -> Iterator[tuple[int, Array]]:
    """Runs of rows with their starts, copied only if cuBLAS cannot read them where they are.

    TF32 holds every float16 and bfloat16, so those lose nothing by the way.
    """
    in_place = X.dtype == real and X.shape[1] <= X.strides[0] // X.itemsize <= LARGEST_PITCH
    for start in range(0, len(X), most):
        rows = X[start : start + most]
        yield start, rows if in_place else rows.astype(real, order="C")
