"""The sums of the protocol on a GPU, from a few products that each kind of matrix has."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..losses import half_squared
from ..losses.loss import Loss
from ..matrix import Capabilities
from . import accurate
from .device import Array
from .models import FLOAT64, Mode, Models
from .rows import GpuRows, GpuTargets
from .source import program


class GpuBlock(GpuRows):
    """Sums on the GPU have d + 2 entries: the gradient, the sum of the slopes, and the loss.

    The abstract methods run inside `device.active()`, with the columns in the kernels' order. All
    but `gram` only queue their work. So do `matmat`, `sums` and `softmax_sums` if W is on the GPU,
    and their results stay there.
    """

    capabilities, offset = Capabilities(dual_sums=True), None

    @abstractmethod
    def row_scores(self, w: Array, precise: bool) -> Array: ...

    @abstractmethod
    def column_sums(self, factors: Array, sums: Array, center: np.ndarray | None = None) -> None:
        """Start `sums` with Σ factor · x, or with a centre Σ factor · (x − center)²."""

    @abstractmethod
    def _sum_rows(
        self, loss: Loss, parameters: Array, w: Array, precise: bool, sums: Array
    ) -> None:
        """The loss and gradient of all the rows."""

    @abstractmethod
    def model_scores(self, models: Models) -> Array:
        """A line for each row."""

    @abstractmethod
    def _rmatmat(self, factors: Array) -> Array:
        """Xᵀ · factors, for contiguous factors with a line for each row."""

    @abstractmethod
    def gram(self, curvatures: Array, center: np.ndarray) -> np.ndarray:
        """`hessian`, from each row's weighted curvature."""

    def scores(self, w: np.ndarray, precise: bool = False) -> Array:
        with self.device.active():
            (w_on_gpu,) = self.device.upload_together(self._checked_w(w))
            scores = self.row_scores(w_on_gpu, precise)
            self.device.synchronize()  # X's owner may reuse its memory, on any stream
        return scores

    def matmat(self, W: Array) -> Array:
        on_host = isinstance(W, np.ndarray)
        if on_host and len(W) == 1:
            return self.scores(W[0], precise=True)[None]
        with self.device.active():
            scores = self.model_scores(Models.of(self.device, Mode.SCORES, self._checked_w(W)))
            if on_host:
                self.device.synchronize()
        return scores.T

    def host_offset(self) -> None:
        return None

    def loss_grad(
        self, loss: Loss, w: np.ndarray, precise: bool = False
    ) -> tuple[float, np.ndarray]:
        device = self.device
        with device.active():
            w_on_gpu, parameters = device.upload_together(self._checked_w(w), loss.values)
            sums = device.empty(self.shape[1] + 2)
            self._sum_rows(loss, parameters, w_on_gpu, precise, sums)
            found = self.outward(device.download(sums))
        return float(found[-1]), found[:-1]

    def sums(self, loss: Loss, models: Sequence[Any], W: Array, precise: bool = True) -> Array:
        if any((each.shape, each.device) != (self.shape, self.device) for each in models):
            raise ValueError("the models' targets must be those of this same matrix")
        targets = [model.targets for model, _ in zip(models, range(len(W)), strict=True)]
        if isinstance(W, np.ndarray) and len(W) == 1:
            value, gradient = models[0].loss_grad(loss, W[0], precise)
            return np.append(gradient, value)[None]
        if len({each.y.dtype for each in targets}) > 1:
            with self.device.active():
                targets = [GpuTargets.typed(self.device, y, w, FLOAT64) for y, w in targets]
        return self._summed(Mode.LOSS, W, precise, targets, loss)

    def softmax_sums(self, W: Array, precise: bool = True) -> Array:
        return self._summed(Mode.SOFTMAX, W, precise, [self.targets])

    def _summed(self, mode: Mode, W: Array, precise: bool, *rest: Any) -> Array:
        with self.device.active():
            real = FLOAT64 if precise else self._fastest_type()
            models = Models.of(self.device, mode, self._checked_w(W), real, *rest)
            return self._by_model(self._sum_models(models), isinstance(W, np.ndarray))

    def _by_model(self, sums: Array, download: bool) -> Array:
        return self.outward((self.device.download(sums) if download else sums).T.copy())

    def _fastest_type(self) -> np.dtype:
        return FLOAT64

    def _model_factors(self, models: Models) -> tuple[Array, Array]:
        """The weighted slopes of all the rows, and partial sums of them and of the losses."""
        factors, partials = self.model_scores(models), models.no_totals(self.device, self.shape[0])
        models.to_factors(self.device, factors, partials)
        return factors, partials

    def _sum_models(self, models: Models) -> Array:
        """A column of sums for each. This way reads X twice, and holds all the scores."""
        (factors, partials), totals = (
            self._model_factors(models),
            self.device.empty((2, models.size)),
        )
        self.device.add_partials(partials, totals)
        return self.device.xp.concatenate([self._rmatmat(factors), totals])

    def rmatmat(self, factors: Array, download: bool = True) -> Array:
        xp = self.device.xp
        with self.device.active():
            lines = xp.ascontiguousarray(factors.T, FLOAT64)
            sums = xp.concatenate([self._rmatmat(lines), lines.sum(axis=0)[None]])
            return self._by_model(sums, download)

    def sandwich(self, factors: Array, center: np.ndarray) -> np.ndarray:
        with self.device.active():
            square = self.gram(self.device.vector(factors, FLOAT64), self._per_column(center))
        return self.outward(self.outward(square).T).T

    def sandwich_diagonal(self, factors: Array, center: np.ndarray) -> np.ndarray:
        device = self.device
        with device.active():
            factors, sums = device.vector(factors, FLOAT64), device.empty(len(center) + 2)
            self.column_sums(factors, sums, self._per_column(center))
            sums[-2] = factors.sum()
            return self.outward(device.download(sums)[:-1])

    def sandwich_operator(self, factors: Array) -> Callable[[np.ndarray], np.ndarray]:
        with self.device.active():
            weighted = self.attach(self.device.zeros(len(factors)), factors)
        return lambda w: weighted.loss_grad(half_squared, w, precise=True)[1]

    def curvatures(self, loss: Loss, w: np.ndarray) -> Array:
        with self.device.active():
            return self._curvatures(loss, w)[0]

    def hessian(self, loss: Loss, w: np.ndarray, center: np.ndarray) -> np.ndarray:
        with self.device.active():
            square = self.gram(self._curvatures(loss, w)[0], self._per_column(center))
        return self.outward(self.outward(square).T).T

    def hessian_diagonal(self, loss: Loss, w: np.ndarray, center: np.ndarray) -> np.ndarray:
        device = self.device
        with device.active():
            (curvatures, partials), sums = self._curvatures(loss, w), device.empty(len(w) + 1)
            self.column_sums(curvatures, sums, self._per_column(center))
            device.add_partials(partials, sums[-2:])
            return self.outward(device.download(sums)[:-1])

    def r_factor(self, center: np.ndarray) -> np.ndarray:
        self._per_column(center)
        with self.device.active():
            return accurate.r_factor(self, center)

    def residual_sums(self, w: np.ndarray) -> np.ndarray:
        self._checked_w(w)
        with self.device.active():
            return accurate.residual_sums(self, w)

    def dual_sums(
        self, loss: Loss, w: np.ndarray, *rest: Any
    ) -> tuple[float, float, np.ndarray, float]:
        """The certificate's `DualSums`, from the fields of its `DualPoint`."""
        self._checked_w(w)
        with self.device.active():
            return accurate.dual_sums(self, loss, w, *rest)

    def _to_factors(
        self,
        loss: Loss,
        parameters: Array,
        scores: Array,
        order: Array | None = None,
        curvature: bool = False,
    ) -> Array:
        """Scores become weighted slopes or curvatures. Gives partial sums of them and the loss."""
        count = len(scores)
        partials = self.device.empty((self.device.blocks_for(count), 2))
        kernels = program("row_factors", loss.formula, Target=self.targets.y.dtype)
        arguments = scores, *self.targets, order, count, parameters, curvature, partials
        self.device.spread(kernels, "row_factors", count, *arguments)
        return partials

    def _curvatures(self, loss: Loss, w: np.ndarray) -> tuple[Array, Array]:
        """With the partial sums of `_to_factors`. At w = 0, X need not be read."""
        w_on_gpu, parameters = self.device.upload_together(self._checked_w(w), loss.values)
        factors = self.row_scores(w_on_gpu, True) if w.any() else self.device.zeros(self.shape[0])
        return factors, self._to_factors(loss, parameters, factors, curvature=True)
