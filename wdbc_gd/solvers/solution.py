"""What every solver returns."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

Stop = Literal["converged", "max_iter", "stalled", "separable"]

_MOST_NAMED = 8


@dataclass(frozen=True, eq=False)
class Solution:
    """A fitted linear function, and how it was reached."""

    coef: np.ndarray
    intercept: Any  # a float; for softmax, one for each class, as `coef` has a row for each
    solver: str
    backend: str
    stop: Stop
    n_iter: int
    passes: float  # reads of the data; a read of a sample counts as its share of the rows
    history: np.ndarray = field(repr=False)  # the objective after each iteration
    seconds: np.ndarray = field(repr=False)  # when each entry of `history` was reached
    rank: int | None = None  # of the (centred) columns, from the closed form
    gap: float | None = None  # a bound on (objective − optimum) / |objective|, if there is one
    _separating: tuple[int | str, ...] = field(default=(), repr=False)  # columns that separate
    _of_zeros: bool = field(default=False, repr=False)  # what they separate, if not classes

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _separating=state.get("_separating", state.get("_runaways", ())))

    @property
    def objective(self) -> float:
        return float(self.history[-1])

    @property
    def converged(self) -> bool:
        return self.stop == "converged"

    @property
    def message(self) -> str:
        """Why the solver stopped, with advice."""
        within = "" if self.gap is None else f", within {self.gap:.1e} of the optimum"
        if self.gap is not None and not self.gap < 1:
            within = ", and may be far from the optimum"
        if self.stop == "max_iter":
            advice = ", or use solver='auto'" if self.solver in ("gd", "sgd") else ""
            return f"ran out of iterations before converging{within}: raise max_iter{advice}"
        if self.stop == "stalled":
            return (
                f"could not get as close as tol asks{within}: raise tol or alpha, or look for "
                "fill values and columns that nearly agree"
            )
        if self.stop == "separable":
            what = "targets of 0" if self._of_zeros else "classes"
            return (
                f"the {what} are separable{self._where()}, so without a penalty there is no "
                "optimum: this model separates them; set alpha above 0 for a well-defined one"
            )
        return "converged"

    def _named(self, names: list[str]) -> "Solution":
        named = (names[each] if isinstance(each, int) else each for each in self._separating)
        return replace(self, _separating=tuple(named))

    def _where(self) -> str:
        if not (count := len(self._separating)):
            return ""
        named = ", ".join(map(repr, self._separating[:_MOST_NAMED]))
        more = f" and {count - _MOST_NAMED} more" if count > _MOST_NAMED else ""
        return f" in some rows, by column{'s' if count > 1 else ''} {named}{more}"
