"""From the X that a user passes to a fitted model, to its predictions."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from wdbc_kernels.residence import device_of, finish_work, on_host
from wdbc_kernels.storage.gpu_arrays import is_gpu_array

from ..design.frame import as_table, is_frame
from ..design.matching import match
from ..design.numbers import finite_numbers
from ..design.schema import Schema
from ..rows import is_in_memory, map_blocks, map_computed, map_with_targets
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
        with naming_columns(X, schema), device_of(X):
            if offset is None or np.isscalar(offset):  # so that Dask's predictions stay lazy
                predicted = map_blocks(self._of_matrix(finish, offset), rows, schema)
            else:
                scores, offset = map_computed(self._of_matrix(), rows, schema, offset)
                predicted = finish(prediction.shifted(scores, offset))
        finish_work(predicted)
        return predicted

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
            with naming_columns(X, schema):
                found = map_with_targets(self._of_matrix(), rows, schema, y, weights, offset)
            scores, y, weights, offset = found
            predicted = finish(scores if offset is None else prediction.shifted(scores, offset))
        return [on_host(each) for each in (predicted, y, weights)]

    def _of_matrix(
        self, finish: Finish = prediction.unchanged, offset: Any = None
    ) -> Callable[[Any], Any]:
        """For encoded rows, which all have this `offset`."""
        coef, intercept = np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_)
        if offset is not None:
            intercept = prediction.shifted(intercept, offset)
        categories = self._schema.categories if self._schema else ()
        unseen = {own.start: each.unseen_effect(coef[:, own]) for _, each, own in categories}
        return partial(prediction.finished, finish, coef, intercept, unseen)

    def _prepared(self, X: Any, offset: Any) -> tuple[Any, Schema | None, Any]:
        """X checked or encoded, the schema if it is encoded, and the offset."""
        if not hasattr(self, "coef_"):
            check_is_fitted(self)
        schema = self._schema
        if not is_raw(X, schema):
            is_listed, X = isinstance(X, list | tuple), self._checked(X)
            schema = schema if is_listed and is_raw(X, schema) else None
        if offset is None and schema and schema.offset:
            offset = _own_offset(schema, X)
        if offset is None:
            self._require_no_offset()
        elif isinstance(offset, np.ndarray) and not offset.ndim:
            offset = offset.item()
        return encoded(X, schema, set()) if schema else X, schema, offset

    def _checked(self, X: Any) -> Any:
        """X as a matrix, whose columns are the model's unless it still has to be encoded."""
        if is_frame(X) and (names := getattr(self, "feature_names_in_", None)) is not None:
            table = as_table(X)  # scikit-learn's checks take far longer than a row's score
            is_alike = table.header == names.tolist() and len(table)
            if is_alike and (matrix := table.matrix_of(list(range(len(names))))) is not None:
                return matrix
        if hasattr(X, "columns"):  # wrong names explain more than what follows from them
            self._note_columns(X, reset=False)
            return self._matrix(X)
        X = self._matrix(X)
        if not is_raw(X, self._schema):
            self._note_columns(X, reset=False)
        return X


def _own_offset(schema: Schema, X: Any) -> np.ndarray:
    """The column that `train --offset` named."""
    name = schema.offset and schema.offset.name
    if not is_in_memory(X):
        raise ValueError(f"the model has the offset {name!r}: pass offset=")
    if (at := match(table := as_table(X), schema, None, None).offset) is None:
        raise ValueError(f"X lacks the model's offset: add the column {name!r}, or pass offset=")
    return finite_numbers(table, at)
