"""Arguments that `train`, `evaluate` and `predict` share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer


class Missing(StrEnum):
    drop = "drop"
    mean = "mean"


def reading_option(help: str, *names: str, **settings: Any) -> Any:
    return typer.Option(*names, help=help, rich_help_panel="Reading the file", **settings)


FileArgument = Annotated[
    Path, typer.Argument(help="CSV, TSV, xlsx, ARFF, Parquet, .npy, LIBSVM or the lab's format.")
]
ModelArgument = Annotated[Path, typer.Argument(help="A model file, from train or save_model.")]
TargetOption = Annotated[
    str | None,
    reading_option("The column to predict, by name or by number from 1.", metavar="COLUMN"),
]
IdOption = Annotated[
    str | None, reading_option("The column that identifies a row.", metavar="COLUMN")
]
EncodingOption = Annotated[
    str | None, reading_option("The text encoding, such as cp1252, if it is not UTF-8.")
]
SheetOption = Annotated[
    str | None, reading_option("The workbook's sheet, by name or by number from 1.")
]
MissingOption = Annotated[
    Missing | None,
    reading_option("Drop rows with a missing cell, or fill in the training mean."),
]
DecimalOption = Annotated[
    str | None, reading_option("The decimal mark, . or , where the file does not show it.")
]
OffsetOption = Annotated[
    str | None,
    reading_option("The column of the offset, or 0, if not as in training.", metavar="COLUMN"),
]
