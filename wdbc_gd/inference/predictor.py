"""What a fitted formula predicts for later rows."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..design.factors import Evaluator, FrameColumns
from ..design.formula import ModelFormula
from ..design.model_matrix import ModelMatrix
from .family import Family
from .maximum import Maximum
from .sample import FormulaSample, per_row


@dataclass(frozen=True)
class Predictor:
    """It holds none of the rows that were fitted."""

    formula: ModelFormula
    evaluate: Evaluator
    matrix: ModelMatrix
    family: Family
    W: np.ndarray  # the fit, and a direction that moves by over 1 a row that it does not determine
    offset: Any  # its column; None if there is none, and ... if it was an array

    @classmethod
    def of(
        cls, found: Maximum, sample: FormulaSample, evaluate: Evaluator, offset: Any
    ) -> "Predictor":
        null, is_named = found.basis.null_moves(), isinstance(offset, str)
        W = np.array([found.at.w, np.random.default_rng(0).uniform(0.5, 1, len(null)) @ null])
        evaluate.keep_only([*sample.formula.factor_names, *[offset] * is_named], sample.columns)
        offset = offset if offset is None or is_named else ...
        return cls(sample.formula, evaluate, sample.matrix, found.at.family, W, offset)

    def __call__(self, data: Any, offset: Any) -> np.ndarray:
        columns, offset = FrameColumns(data), self.offset if offset is None else offset
        if offset is ...:
            raise ValueError("the model was fitted with an offset: pass offset=, which may be 0")
        factors, absorbed = self.formula.evaluated(self.evaluate, columns, self.matrix.categories)
        (z, moves), unseen = self.matrix.scores(self.W, factors, absorbed, columns.rows)
        z += 0.0 if offset is None else per_row("offset", offset, self.evaluate, columns)
        for each in *factors.values(), *absorbed.values():
            z[each.gaps()] = np.nan
        if (undetermined := (abs(moves) > 1) & ~unseen & ~np.isnan(z)).any():
            z[undetermined] = np.nan
            warnings.warn(
                f"{undetermined.sum():,} of the rows depend on effects that the fit left "
                "undetermined, so their predictions are NaN",
                stacklevel=3,
            )
        return self.family.mean(z)
