"""A block's operations for the classes of one model, built on those for a single score."""

import numpy as np

from .backend import Block
from .losses import half_squared
from .losses.softmax import softmax_terms
from .storage.gpu_arrays import is_gpu_array, to_host


class ManyDefaults:
    def many_scores(self: Block, W: np.ndarray) -> np.ndarray:
        out = np.empty((len(W), self.shape[0]))
        for row, w in zip(out, W, strict=True):
            scores = self.scores(w, precise=True)
            row[:] = to_host(scores) if is_gpu_array(scores) else scores
        return out

    def softmax_sums(self: Block, W: np.ndarray) -> np.ndarray:
        values, slopes = softmax_terms(self.many_scores(W), *self.host_targets())
        sums = np.zeros((len(W), self.shape[1] + 2))
        sums[:, :-1], sums[0, -1] = self.weighted_rows(slopes), values.sum()
        return sums

    def weighted_rows(self: Block, factors: np.ndarray) -> np.ndarray:
        """The slope of a squared error at w = 0 is minus the target, so a pass gives it."""
        models = [self.attach(each) for each in np.negative(factors, order="C")]
        return self.sums(half_squared, models, np.zeros((len(models), self.shape[1] + 1)))[:, :-1]
