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

    @property
    def encoded_names(self) -> list[str]:
        if self.categories is None:
            return [self.name]
        return [f"{self.name}_{category}" for category in self.categories]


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

    def listed_features(self) -> list[Feature]:
        return self.features or [Feature(f"column {at + 1}", at) for at in range(self.width)]
