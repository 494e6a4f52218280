"""When two spellings mean the same column, or the same value."""

import re
import unicodedata

_MEASURES = (
    "radius",
    "texture",
    "perimeter",
    "area",
    "smoothness",
    "compactness",
    "concavity",
    "concave points",
    "symmetry",
    "fractal dimension",
)
# Each statistic as the handout, the course's module, Kaggle and scikit-learn spell it.
_STATISTICS = {
    "mean": ("{} (mean)", "{}(mean)", "{} mean", "mean {}"),
    "stderr": ("{} (stderr)", "{}(stderr)", "{} se", "{} error"),
    "worst": ("{} (worst)", "{}(worst)", "{} worst", "worst {}"),
}
FEATURES = tuple(f"{measure} ({statistic})" for statistic in _STATISTICS for measure in _MEASURES)
LAB_HEADER = ["id", "diagnosis", *FEATURES]
LAB_LABELS = {"m": 1.0, "malignant": 1.0, "b": -1.0, "benign": -1.0}
_WORD_BREAK = re.compile(r"(?<=[^\W\d])[ .-](?=[^\W\d])")  # between digits it has a meaning
_LAB_SPELLINGS = {
    _WORD_BREAK.sub("", spelling.format(measure)): f"{measure} ({statistic})"
    for statistic, spellings in _STATISTICS.items()
    for spelling in spellings
    for measure in _MEASURES
}
_PLAIN_NUMBER = re.compile(r"[+-]?[0-9]+(\.0*)?")


def tidy(text: str) -> str:
    """The text as it looks: accents composed, and no stray space."""
    return " ".join(unicodedata.normalize("NFC", text).replace("\0", "").split())


def _casefolded(text: str) -> str:
    return tidy(unicodedata.normalize("NFKC", text)).casefold()


def name_key(name: str) -> str:
    """Equal for `Fixed acidity`, `fixed_acidity`, `fixedAcidity` and R's `fixed.acidity`."""
    key = _WORD_BREAK.sub("", _casefolded(name.replace("_", " ")))
    return _LAB_SPELLINGS.get(key, key)


def value_key(value: object) -> str:
    """Equal for `Male`, `male ` and `male.`, and for `+1`, `1` and `1.0`."""
    key = _casefolded(str(value))
    if _PLAIN_NUMBER.fullmatch(key):
        return key.partition(".")[0].removeprefix("+")
    return key.removesuffix(".") or key
