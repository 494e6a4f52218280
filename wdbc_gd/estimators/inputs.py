"""How an estimator takes X: its checks, its encoding, and its record of the columns."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_array, column_or_1d, validate_data

from wdbc_kernels.losses import get_loss, logistic
from wdbc_kernels.losses.checking import check_derivatives
from wdbc_kernels.losses.loss import Loss
from wdbc_kernels.residence import adopted, on_host, shape_of, to_host
from wdbc_kernels.storage.gpu_arrays import is_bfloat16, is_gpu_array
from wdbc_kernels.storage.grouped import GroupedMatrix
from wdbc_kernels.storage.narrow import NARROW_TYPES

from ..design.encoding import as_numbers
from ..design.frame import has_labels, is_frame
from ..design.schema import Schema
from ..rows import Source, column_names, is_in_memory, open_source
from ..rows.arrays import as_marks, is_sparse, width_of
from ..rows.encoding import encoded, extend_encoding, has_text, learn_encoding
from ..rows.suitability import LABELS, require_suitable
from .fitter import is_softmax
from .levels import add_levels
from .tables import is_raw


def _is_plain(X: Any) -> bool:
    """Such an array skips scikit-learn's checks, which take longer than a small fit."""
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind == "f"


@contextmanager
def naming_columns(X: Any, schema: Schema | None = None) -> Iterator[None]:
    """Checks know a column by its position, wherever they run. Add its name to their message."""
    try:
        yield
    except ValueError as error:
        found = re.search(r"^X contains .*column (\d+) \(counting from 0\)", str(error))
        if found and schema:  # the position is in the encoded matrix, which the user never saw
            name = schema.encoded_names()[int(found[1])]
            text = str(error).replace(f"column {found[1]}", f"column {name!r}", 1)
            hint = ": fill the gaps, or fit with missing='mean'" * text.startswith("X contains NaN")
            raise ValueError(text + hint) from None
        if not (found and (names := column_names(X))):
            raise
        raise ValueError(f"{error}; column {found[1]} is {names[int(found[1])]!r}") from None


def _from_sparse_frame(X: Any) -> Any:
    """A frame whose columns are all sparse, as a matrix. Anything else is let be."""
    fills = [getattr(dtype, "fill_value", None) for dtype in getattr(X, "dtypes", ())]
    if not fills or any(fill is None for fill in fills):
        return X
    zeros = all(np.isscalar(fill) and fill == 0 for fill in fills)
    return X.sparse.to_coo() if zeros else X.sparse.to_dense()


class TakesInputs(BaseEstimator):
    # A model from an earlier release has none of these.
    missing: str | None = None
    _schema: Schema | None = None
    _has_offset = False
    _encoded_by: Schema | None = None  # while `train` fits rows that it has encoded

    def _matrix(self, X: Any) -> Any:
        if _is_plain(X) or not is_in_memory(X) or is_gpu_array(X) or np.ma.is_masked(X):
            return X
        if is_bfloat16(getattr(X, "dtype", None)):
            X = to_host(X)
        if is_frame(X):
            X = as_numbers(_from_sparse_frame(X))
        if isinstance(X, GroupedMatrix):
            return X
        if is_sparse(X) and X.ndim != 2:
            raise ValueError(f"X must be 2-D, not {X.shape}: for one row, use X.reshape(1, -1)")
        if is_sparse(X):  # its indices are checked before anything trusts them
            return X
        kept = [np.float64, np.float32, *NARROW_TYPES]
        return check_array(X, dtype=kept, ensure_all_finite=False, estimator=self)

    def _note_columns(self, X: Any, reset: bool) -> None:
        """Record the number and names of the columns, or compare them with the record."""
        if not reset and self._schema and self._schema.from_frame:  # so X is encoded already
            if shape_of(X)[1] != self._schema.width:
                raise ValueError(
                    f"X has {shape_of(X)[1]} features, but the model is expecting a frame, or "
                    f"{self._schema.width} encoded features as input"
                )
            return
        if _is_plain(X) and not hasattr(self, "feature_names_in_"):
            if reset:
                self.n_features_in_ = X.shape[1]
            if self.n_features_in_ == X.shape[1]:
                return
        if is_gpu_array(X):
            X = np.empty((0, *shape_of(X)[1:]))
        elif not is_in_memory(X):
            import pandas as pd

            X = pd.DataFrame(np.empty((0, X.shape[1])), columns=column_names(X))
        validate_data(self, X, reset=reset, skip_check_array=True)

    def _record_columns(self, X: Any, schema: Schema | None) -> None:
        """Once a fit has succeeded."""
        self._schema = schema
        if schema is None:
            self._note_columns(X, reset=True)
            return
        self.n_features_in_ = schema.file_columns if schema.from_frame else schema.width
        if schema.named:
            names = schema.names if schema.from_frame else schema.encoded_names()
            self.feature_names_in_ = np.array(names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _encoded(self, X: Any, resume: bool, partly: bool) -> tuple[Any, Schema | None]:
        """Only `partial_fit` goes on with the levels of an earlier fit, and adds any new ones."""
        if self.missing not in (None, "mean"):
            raise ValueError(f"missing must be 'mean' or None, not {self.missing!r}")
        known = self._schema if resume else None
        if known and is_raw(X, known):
            if partly or not known.from_frame:
                schema, rows = extend_encoding(X, known)
                if schema is not known:
                    add_levels(self, schema)
                return encoded(rows, schema), schema
        elif (resume and (partly or known)) or not (self.missing or has_text(X) or has_labels(X)):
            if resume:
                self._note_columns(X, reset=False)
            return self._matrix(X), None
        X = X if is_frame(X) or has_text(X) else self._matrix(X)
        schema, rows = learn_encoding(X, bool(self.missing), constants=self.alpha == 0)
        return encoded(rows, schema), schema

    def _has_known_columns(self, source: Source) -> bool:
        """Whether the last fit's coefficients can start this one."""
        new, old = source.schema, self._schema
        return new is None or new is old or bool(old and new.encoded_names() == old.encoded_names())

    def _open(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        offset: Any,
        resume: bool = False,
        partly: bool = False,
        groups: Any = None,
    ) -> Source:
        if partly and resume and offset is None:
            self._require_no_offset()
        X, schema = (X, None) if self._encoded_by else self._encoded(X, resume, partly)
        if schema and schema.offset and offset is None:
            raise ValueError(f"the model has the offset {schema.offset.name!r}: fit with offset=")
        regresses = isinstance(self, RegressorMixin)
        if is_gpu_array(y) and hasattr(y := adopted(y), "get"):
            if y.ndim == 2 and y.shape[1] == 1:
                column_or_1d(np.zeros((1, 1)), warn=True)  # for its warning
        elif is_in_memory(X) and y is not None and getattr(y, "ndim", None) != 1:
            y = y if np.ma.is_masked(y) or is_sparse(y) else np.asarray(on_host(y))
            y = y.toarray() if is_sparse(y) and (regresses or width_of(y) == 1) else y
            y = column_or_1d(y, warn=True) if y.ndim == 2 and y.shape[1] == 1 else y
        y = as_marks(y) if not regresses and width_of(y) > 1 else y
        source = open_source(X, y, sample_weight, self.backend, True, offset, schema, groups)
        source.schema = schema or self._encoded_by
        if regresses and not self._loss().margin:
            require_suitable(self._loss(), source)
        elif not regresses:
            check_derivatives(self._loss(), LABELS)
        return source

    def _require_no_offset(self) -> None:
        if self._has_offset:
            raise ValueError(
                "the model was fitted with an offset, so it needs one: pass offset=, which may be 0"
            )

    def _loss(self) -> Loss:
        return logistic if is_softmax(self.loss) else get_loss(self.loss)
