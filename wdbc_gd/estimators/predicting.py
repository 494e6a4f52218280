"""From the X that a user passes to a fitted model, to its predictions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from wdbc_kernels.residence import device_of
from wdbc_kernels.storage.gpu_arrays import is_gpu_array, on_host

from ..io.frames import frame_offset
from ..io.schema import Schema
from ..rows import column_names, is_in_memory, map_blocks, map_computed, map_with_targets
from ..rows.encoding import encoded
from . import prediction
from .inputs import TakesInputs, naming_columns
from .tables import coefficient_table, is_raw

Finish = Callable[[Any], Any]  # makes predictions of scores


class Predicts(TakesInputs):
    coef_: Any
    intercept_: Any

    def coefficients(self) -> Any:
        """A pandas frame with a row for each number column and each level, in `coef_`'s order."""
        check_is_fitted(self)
        return coefficient_table(self)

    def _apply(self, finish: Finish, X: Any, offset: Any = None) -> Any:
        """`finish` of the scores of the rows of X."""
        rows, schema, offset = self._prepared(X, offset)
        with naming_columns(column_names(X), schema), device_of(X):
            if offset is None:
                return map_blocks(self._of_matrix(finish), rows, schema)
            scores, offset = map_computed(self._of_matrix(), rows, schema, offset)
            return finish(prediction.shifted(scores, offset))

    def _paired(self, finish: Finish, X: Any, y: Any, weights: Any, offset: Any) -> list[Any]:
        """What `_apply` gives, then the y and the weights of the same rows.

        All are on the host, unless both the predictions and y are on a GPU.
        """
        if is_in_memory(X) and y is not None:  # by way of `predict`, which a subclass may change
            predicted = self.predict(X) if offset is None else self.predict(X, offset=offset)
            if is_gpu_array(predicted) and is_gpu_array(y):
                return [predicted, y, weights]
        else:
            rows, schema, offset = self._prepared(X, offset)
            with naming_columns(column_names(X), schema):
                found = map_with_targets(self._of_matrix(), rows, schema, y, weights, offset)
            scores, y, weights, offset = found
            predicted = finish(scores if offset is None else prediction.shifted(scores, offset))
        return [on_host(each) for each in (predicted, y, weights)]

    def _of_matrix(self, finish: Finish = prediction.unchanged) -> Callable[[Any], Any]:
        coef, intercept = np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_)
        return partial(prediction.finished, finish, coef, intercept)

    def _prepared(self, X: Any, offset: Any) -> tuple[Any, Schema | None, Any]:
        """X checked or encoded, the schema if it is encoded, and the offset."""
        check_is_fitted(self)
        schema = self._schema
        if schema is None or not is_raw(X, schema):
            if hasattr(X, "columns"):  # wrong names explain more than what follows from them
                self._note_columns(X, reset=False)
                return self._matrix(X), None, offset
            X = self._matrix(X)
            if schema is None or not is_raw(X, schema):
                self._note_columns(X, reset=False)
                return X, None, offset
        if offset is None and schema.offset:
            if not is_in_memory(X):
                raise ValueError(f"the model has the offset {schema.offset.name!r}: pass offset=")
            offset = frame_offset(schema, X)
        return encoded(X, schema), schema, offset
