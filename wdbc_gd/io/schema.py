"""How a file's columns become a model's features. Pickled models name this module."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Column:
    name: str
    position: int  # from 0, in the training file


@dataclass(frozen=True)
class Feature(Column):
    """A column of numbers, or of text with an indicator for each category."""

    categories: list[str] | None = None
    means: list[float] | None = None  # in training, of the numbers or of each indicator
    gap_level: bool = False  # whether one more indicator, the last, marks a gap

    @property
    def width(self) -> int:
        return 1 if self.categories is None else len(self.categories) + self.gap_level

    @property
    def encoded_names(self) -> list[str]:
        if self.categories is None:
            return [self.name]
        return [f"{self.name}_{level}" for level in self.categories + ["nan"] * self.gap_level]


@dataclass(frozen=True)
class Schema:
    width: int  # of the encoded matrix
    file_columns: int
    features: list[Feature] | None = None  # None: `width` columns of numbers, known by position
    named: bool = False  # whether the names come from a header
    target: Column | None = None
    id: Column | None = None
    first_index: int = 1  # in LIBSVM files
    fills_missing: bool = False
    # Made by `fit`: levels are told apart by case, and an unseen one adds nothing. Otherwise it is
    # made by `train`, and an unseen level gets the column's average.
    from_frame: bool = False
    offset: Column | None = None
    weight: Column | None = None

    @property
    def has_levels(self) -> bool:
        return any(feature.categories is not None for feature in self.features or ())

    @property
    def has_rules(self) -> bool:
        """Whether it says how to encode a table, rather than only naming a matrix's columns."""
        return self.from_frame or (self.features is not None and self.target is not None)

    def encoded_names(self) -> list[str]:
        return [name for feature in self.listed_features() for name in feature.encoded_names]

    def listed_features(self) -> list[Feature]:
        return self.features or [Feature(f"column {at + 1}", at) for at in range(self.width)]
