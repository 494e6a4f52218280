"""Find a model's columns again in another table."""

import warnings
from dataclasses import dataclass, field

import numpy as np

from ..io.names import LAB_HEADER
from ..io.table import SparseTable, Table, is_id_name
from .schema import Schema


@dataclass(frozen=True)
class Roles:
    """Which of one table's columns play which part."""

    features: list[int]
    target: int | None
    id: int | None
    offset: int | None = None
    weight: int | None = None
    clusters: tuple[int, ...] = field(default=(), kw_only=True)

    @property
    def per_row(self) -> list[int]:
        """The columns that are needed beside the features, and whose gaps are never filled."""
        return self.numbers if self.target is None else [self.target, *self.numbers]

    @property
    def numbers(self) -> list[int]:
        return [at for at in (self.offset, self.weight) if at is not None]


def lab_label_column(table: Table) -> int | None:
    """Where the diagnosis is, if the table is in the lab's format."""
    found = table.find(LAB_HEADER[1:]) if len(table.columns) >= len(LAB_HEADER) - 1 else [None]
    return None if None in found else found[0]


def id_columns(table: Table) -> list[int]:
    """The columns that identify a row. The last has the best claim."""
    named = [at for at, name in enumerate(table.header or []) if is_id_name(name, at)]
    index = table.index if len(table.index) == 1 else []  # one level of several identifies nothing
    return [at for at in [*index, *named] if at not in table.unusable]


def feature_columns(table: Table, schema: Schema) -> list[int]:
    """As `match`, for the features of a frame. Labels such as 0 and 1 serve if they all agree."""
    if table.header == schema.names:
        return list(range(len(schema.names)))
    has_labels = not isinstance(getattr(table, "native", None), np.ndarray)
    if (schema.named and table.named) or (
        has_labels and set(table.header or ()) == set(schema.names)
    ):
        return _features_by_name(table, schema)
    if not schema.from_frame:
        return match(table, schema, None, None).features
    if len(table.columns) != schema.file_columns:
        raise ValueError(
            f"X has {len(table.columns)} features, but the model is expecting "
            f"{schema.file_columns} features as input"
        )
    return list(range(schema.file_columns))


def match(table: Table, schema: Schema, target: str | None, id: str | None) -> Roles:
    """Find the schema's columns by name or, where either side has no header, by position."""
    if isinstance(table, SparseTable):
        if schema.features is not None:
            raise ValueError(f"{table.source} is a LIBSVM file, but the model is for a table")
        return Roles([], 0 if table.labelled else None, None)
    chosen_target = table.pick(target, "--target") if target else None
    chosen_id = table.pick(id, "--id") if id else None
    own_target = lab_label_column(table) if chosen_target is None else chosen_target
    own_id = next(reversed(id_columns(table)), None) if chosen_id is None else chosen_id
    if schema.named and table.named:
        others = schema.target, schema.id, schema.offset, schema.weight
        places = (table.find([each.name])[0] if each else None for each in others)
        found = Roles(_features_by_name(table, schema), *places)
    else:
        unknown = [None if schema.target else own_target, None if schema.id else own_id]
        # A model that was fitted on an array has never seen the index.
        found = _by_position(table, schema, [*unknown, *(() if schema.target else table.index)])
    return Roles(
        found.features,
        _first(chosen_target, found.target, None if schema.target else own_target),
        _first(chosen_id, found.id, own_id),
        found.offset,
        found.weight,
    )


def _first(*columns: int | None) -> int | None:
    return next((column for column in columns if column is not None), None)


def _features_by_name(table: Table, schema: Schema) -> list[int]:
    if None in (found := table.find(schema.names)):
        absent = [name for name, at in zip(schema.names, found, strict=True) if at is None]
        more = f" and {len(absent) - 5:,} more" if len(absent) > 5 else ""
        raise ValueError(
            f"{table.source} lacks columns that the model needs: "
            f"{', '.join(map(repr, absent[:5]))}{more}; {table.listing()}"
        )
    features = [at for at in found if at is not None]
    if len(set(features)) < len(features):  # such as x and X in training, and only x here
        twice = next(at for at in features if features.count(at) > 1)
        raise ValueError(f"{table.source}: {table.mention(twice)} matches two of the features")
    return features


def _by_position(table: Table, schema: Schema, unknown: list[int | None]) -> Roles:
    """The table may be the training file's columns, those less the target, or the features."""
    present = [at for at in range(len(table.columns)) if at not in unknown]
    wrong_size = ValueError(
        f"{table.source} has {len(present):,} columns, which are matched by position, but the "
        f"model was trained on {schema.file_columns:,}"
        + (" with the target" if schema.target else "; name a target with --target")
    )
    if len(present) != schema.width and schema.features is None:
        raise wrong_size
    features = [feature.position for feature in schema.listed]
    others = schema.target, schema.id, schema.offset, schema.weight
    target, *rest = (each.position if each else None for each in others)
    every = range(schema.file_columns)
    for positions in (every, [at for at in every if at != target], features):
        if len(positions) == len(present):
            break
    else:
        raise wrong_size
    if schema.named:
        warnings.warn(
            f"{table.source} has no header: columns are matched by position", stacklevel=2
        )
    now: dict[int | None, int] = dict(zip(positions, present, strict=True))
    return Roles([now[at] for at in features], now.get(target), *map(now.get, rest))
