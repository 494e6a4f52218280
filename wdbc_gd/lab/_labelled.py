"""Arrays, pandas objects and the course's Vec and Mat, as plain values with their labels."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..io.names import name_key


class Axis(NamedTuple):
    labels: pd.Index | None = None
    ordered: bool = True  # a set of labels has no order, so nothing matches it by position


class LabelledMatrix(NamedTuple):
    values: Any
    rows: Axis
    columns: Axis


class LabelledVector(NamedTuple):
    values: Any
    axis: Axis
    like: Callable[[np.ndarray], Any]  # puts other values into the type and labels of this one


def _is_from_course(value: Any) -> bool:
    return hasattr(value, "D") and isinstance(getattr(value, "f", None), Mapping)


def _set_axis(domain: Iterable[Any]) -> Axis:
    """Sorted, so that sums do not depend on Python's hashing. 0, 1, 2, ... are positions too."""
    labels = set(domain)
    if labels == set(range(len(labels))):
        return Axis(pd.RangeIndex(len(labels)))
    return Axis(pd.Index(sorted(labels, key=repr), dtype=object, tupleize_cols=False), False)


def _filled(entries: Mapping[Any, Any], name: str, *axes: Any) -> np.ndarray:
    """The entries of a Vec or Mat, in which a missing key means 0."""
    places = [{label: at for at, label in enumerate(labels)} for labels in axes]
    values = np.zeros([len(labels) for labels in axes], dtype=object)
    for key, value in entries.items():
        labels = key if len(axes) == 2 else (key,)
        try:
            values[tuple(at[label] for at, label in zip(places, labels, strict=True))] = value
        except (KeyError, TypeError, ValueError):
            raise ValueError(f"{name} has an entry for {key!r}, which is not in its D") from None
    return values


def read_matrix(A: Any) -> LabelledMatrix:
    if isinstance(A, pd.DataFrame):
        return LabelledMatrix(A, Axis(A.index), Axis(A.columns))
    if not _is_from_course(A):
        return LabelledMatrix(A, Axis(), Axis())
    if not isinstance(A.D, tuple) or len(A.D) != 2:
        raise ValueError("A must be a matrix, but its D is not a pair of row and column labels")
    rows, columns = map(_set_axis, A.D)
    return LabelledMatrix(_filled(A.f, "A", rows.labels, columns.labels), rows, columns)


def read_vector(v: Any, name: str) -> LabelledVector:
    if isinstance(v, pd.Series):
        return LabelledVector(v, Axis(v.index), lambda new: pd.Series(new, v.index, name=v.name))
    if isinstance(v, pd.DataFrame):
        return LabelledVector(v, Axis(v.index), lambda new: pd.DataFrame(new, v.index, v.columns))
    if _is_from_course(v):
        axis = _set_axis(v.D)
        labels: Any = axis.labels
        return LabelledVector(
            _filled(v.f, name, labels),
            axis,
            lambda new: type(v)(set(v.D), dict(zip(labels, new.tolist(), strict=True))),
        )
    if type(v) in (list, tuple):
        return LabelledVector(v, Axis(), lambda new: type(v)(new.tolist()))
    return LabelledVector(v, Axis(), lambda new: new if new.ndim else float(new))


def positions(wanted: Axis, given: Axis, name: str, what: str) -> np.ndarray | slice:
    """Where each row or column (`what`) of A has its entry in the vector called `name`."""
    if wanted.labels is None or given.labels is None:
        if wanted.ordered and given.ordered:
            return slice(None)
        raise ValueError(
            f"{name} cannot be matched with the {what}s of A: a Vec or Mat has labels and no "
            "order, and an array has no labels. Give both labels, or neither"
        )
    if wanted.labels.equals(given.labels):
        return slice(None)
    for owner, labels in (("A", wanted.labels), (name, given.labels)):
        for label in labels[labels.duplicated()][:1]:
            raise ValueError(f"{owner} repeats the label {label!r}, so {what}s cannot be matched")
    found = given.labels.get_indexer(wanted.labels)
    if what == "column" and (found < 0).any():
        found = _by_spelling(wanted.labels, given.labels, found)
    for label in wanted.labels[found < 0][:1]:
        raise ValueError(f"{name} has no entry for {what} {label!r} of A")
    for label in given.labels.delete(found)[:1]:
        raise ValueError(f"{name} has an entry for {label!r}, which is not a {what} of A")
    return found


def _by_spelling(wanted: pd.Index, given: pd.Index, found: np.ndarray) -> np.ndarray:
    """Pair the names that are left over, where they differ only in spelling."""
    taken = set(found)
    spare = {
        name_key(label): at
        for at, label in enumerate(given)
        if at not in taken and isinstance(label, str)
    }
    return np.array(
        [
            spare.pop(name_key(label), -1) if at < 0 and isinstance(label, str) else at
            for at, label in zip(found, wanted, strict=True)
        ]
    )
