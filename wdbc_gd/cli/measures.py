"""Print measures of error, for one set of rows or several side by side."""

import math
from typing import Any

from .console import print_table

_HEADINGS = {
    "rows": "rows",
    "wrong": "wrong",
    "fraction_wrong": "fraction wrong",
    "sensitivity": "sensitivity",
    "specificity": "specificity",
    "auc": "AUC",
    "log_loss": "log loss",
    "deviance": "deviance",
    "pinball": "pinball",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R^2",
}


def _figure(key: str, value: float) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    if math.isnan(value):
        return "undefined"
    return f"{value:.6g}" if key in ("deviance", "pinball", "rmse", "mae") else f"{value:.4f}"


def print_measures(sets: dict[str, dict[str, Any]]) -> None:
    first = next(iter(sets.values()))
    keys = [key for key in _HEADINGS if key in first]
    rows = [[name, *(_figure(key, each[key]) for key in keys)] for name, each in sets.items()]
    print_table(["", *(_HEADINGS[key] for key in keys)], rows)
    if classes := first.get("classes"):
        print(
            f"The positive class is {classes[1]}."
            if len(classes) == 2
            else "Sensitivity, specificity and AUC are means over each class against the rest."
        )
    if "auc_rows" in first:
        print(f"The training AUC is that of {first['auc_rows']:,} rows chosen at random.")


def print_confusion(measures: dict[str, Any]) -> None:
    labels = [str(label) for label in measures["classes"]]
    rows = [
        [f"actual {label}", *(f"{count:,}" for count in counts)]
        for label, counts in zip(labels, measures["confusion_matrix"], strict=True)
    ]
    print_table(["", *(f"predicted {label}" for label in labels)], rows)
