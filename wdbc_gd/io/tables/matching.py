"""Find a model's columns again in another file."""

import warnings
from dataclasses import dataclass

from ..schema import Schema
from .lab import lab_label_column
from .table import SparseTable, Table, is_id_name


@dataclass(frozen=True)
class Roles:
    """Which of one table's columns play which part."""

    features: list[int]
    target: int | None
    id: int | None
    offset: int | None = None
    weight: int | None = None

    @property
    def per_row(self) -> list[int]:
        """The columns that are needed beside the features, and whose gaps are never filled."""
        return self.numbers if self.target is None else [self.target, *self.numbers]

    @property
    def numbers(self) -> list[int]:
        return [at for at in (self.offset, self.weight) if at is not None]


def id_columns(table: Table) -> list[int]:
    """The columns that identify a row. The last has the best claim."""
    named = [at for at, name in enumerate(table.header or []) if is_id_name(name, at)]
    index = table.index if len(table.index) == 1 else []  # one level of several identifies nothing
    return [at for at in [*index, *named] if at not in table.unusable]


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
    if schema.named and table.header is not None:
        found = _by_name(table, schema)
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


def _by_name(table: Table, schema: Schema) -> Roles:
    names = [feature.name for feature in schema.listed_features()]
    found = table.find(names)
    if absent := [name for name, at in zip(names, found, strict=True) if at is None]:
        more = f" and {len(absent) - 5:,} more" if len(absent) > 5 else ""
        raise ValueError(
            f"{table.source} lacks what the model needs: {', '.join(absent[:5])}{more}; "
            + table.listing()
        )
    features = [at for at in found if at is not None]
    if len(set(features)) < len(features):  # such as x and X in training, and only x here
        twice = next(at for at in features if features.count(at) > 1)
        raise ValueError(f"{table.source}: {table.mention(twice)} matches two of the features")
    others = schema.target, schema.id, schema.offset, schema.weight
    return Roles(features, *(table.find([each.name])[0] if each else None for each in others))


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
    features = [feature.position for feature in schema.listed_features()]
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
