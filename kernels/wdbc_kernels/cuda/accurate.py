"""The sums of `../accurate.py` and of the certificate, without moving a row from the GPU."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..losses.loss import Loss
from .models import Mode, Models
from .plan import TILE_THREADS, lanes_for
from .rows import GpuRows
from .source import program

_MOST_SLICES = 1024


def r_factor(block: GpuRows, center: np.ndarray) -> np.ndarray:
    """Householder QR by cuSOLVER, of the last factor on top of each piece of rows."""
    device, weights, side = block.device, block.targets.weights, block.shape[1] + 1
    (middle,), factor = device.upload_together(center), device.empty((0, side))
    for start, X in block.dense_pieces(copied=True):
        stacked = device.empty((len(factor) + len(X), side))
        stacked[: len(factor)], rows = factor, stacked[len(factor) :]
        rows[:, 0], rows[:, 1:] = 1, X - middle
        if weights is not None:
            roots = device.xp.sqrt(weights[start : start + len(X), None].astype(np.float64))
            rows[...] = device.xp.where(roots > 0, rows * roots, 0.0)
        factor = device.xp.linalg.qr(stacked, mode="r")
    return device.download(factor)


def residual_sums(block: GpuRows, w: np.ndarray) -> np.ndarray:
    device, columns = block.device, block.shape[1]
    width, lanes = columns + 2, lanes_for(columns)
    slices = max(min(device.resident_threads // width, block.shape[0], _MOST_SLICES), 1)
    (w_on_gpu,), partials = device.upload_together(w), device.zeros((slices, width, 2))
    for start, X in block.dense_pieces(copied=False):
        count, residuals = len(X), device.empty((len(X), 4))
        matrix = X, X.strides[0] // X.dtype.itemsize, columns, count
        targets = (None if each is None else each[start:] for each in block.targets)
        kernels = program("residuals", Stored=X.dtype, Target=block.targets.y.dtype)
        arguments = *matrix, lanes, *targets, w_on_gpu, residuals
        device.spread(kernels, "row_residuals", count * lanes, *arguments)
        device.spread(
            kernels, "residual_products", slices * width, *matrix, residuals, slices, partials
        )
    sums = device.empty((width, 2))
    device.spread(kernels, "add_pairs", width, partials, slices, width, sums)
    return device.download(sums)


@np.errstate(all="ignore")
def dual_sums(
    block: Any,
    loss: Loss,
    w: np.ndarray,
    smooth: Loss,
    anchor: np.ndarray,
    steps: Sequence[np.ndarray],
    width: float,
    whole: bool,
) -> tuple[float, float, np.ndarray, float]:
    device, (count, columns) = block.device, block.shape
    lines, blocks = block.inward(np.array([w, anchor, *steps])), 2 * device.multiprocessors
    scores = block.model_scores(Models.of(device, Mode.SCORES, lines))
    parameters = device.upload_together(loss.values, smooth.values)
    duals, sums = device.empty(count), device.empty(columns + 4 * blocks)
    kernels = program(
        "row_duals",
        loss.formula,
        smooth.formula,
        Target=block.targets.y.dtype,
        SMOOTHED=smooth is not loss,
    )
    arguments = scores, len(lines), count, *block.targets, *parameters, float(width), bool(whole)
    device.launch(kernels, "row_duals", blocks, TILE_THREADS, *arguments, duals, sums[columns:])
    block.column_sums(duals, sums)
    found = device.download(sums)
    partials = found[columns:].reshape(blocks, 4)
    term, slopes, level = partials[:, :3].sum(axis=0).tolist()
    correlations = block.outward(np.append(found[:columns], level))
    return term, slopes, correlations, float(partials[:, 3].max())
