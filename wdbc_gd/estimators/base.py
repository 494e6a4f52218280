"""What the classifier and the regressor share: their parameters, and solving."""

import warnings
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from wdbc_kernels.losses import BUILT_IN, FAMILIES

from ..rows import Source, column_names
from ..rows.offsets import OffsetSource
from ..solvers.methods.stochastic import Progress
from ..solvers.seen import Seen
from ..solvers.settings import check_flag, check_number
from ..solvers.solution import Solution
from .fitter import CERTAIN, Fitter, Target, is_softmax, table_of
from .inputs import naming_columns
from .levels import warn_of_absorbed, with_fitted_levels
from .predicting import Predicts


def offers_partial_fit(model: Any) -> bool:
    if model.solver == "gd":
        raise AttributeError("partial_fit is stochastic descent: use solver='sgd'")
    if is_softmax(model.loss):
        raise AttributeError("partial_fit is stochastic descent: use loss='logistic'")
    return True


class LinearModel(Predicts):
    # A model from an earlier release may have none of these.
    _seen: Seen | None = None  # what `partial_fit` goes on from
    _progress: Sequence[Progress | None] = ()
    _stored_link: str | None = None
    _scales: np.ndarray | None = None  # of the columns, if they were standardised
    _filled: np.ndarray | None = None  # each column's share of entries, as `train` fits LIBSVM
    standardize = False
    penalty_factor = lower = upper = penalty_groups = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.string = tags.input_tags.categorical = True
        tags.input_tags.allow_nan = self.missing == "mean"
        return tags

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An earlier release kept a loaded schema otherwise, and a user's loss by its bare name."""
        state = dict(state)
        schema, coef = state.pop("_loaded_with", (None, None))
        if schema is not None and coef is state["coef_"]:
            state["_schema"] = schema
        is_older = "coef_" in state and not {"missing", "_has_offset"} <= state.keys()
        ours = ("poisson", "gamma", "tweedie", "quantile") if "missing" in state else ()
        if is_older and isinstance(loss := state["loss"], str) and loss in FAMILIES.keys() - ours:
            state["loss"] = f"user's {loss}"
        super().__setstate__(state)

    @property
    def _link(self) -> str | None:
        """A loaded model knows a user's loss only by name, so its link is stored."""
        loss = BUILT_IN.get(self.loss) if isinstance(self.loss, str) else self.loss
        return self._stored_link if loss is None else loss.link

    @property
    def penalty(self) -> str:
        """Its kind, by which scikit-learn's `SelectFromModel` knows a lasso."""
        ratio = np.array(vars(self).get("l1_ratio_", self.l1_ratio))
        return "l1" if (ratio == 1).all() else "l2" if (ratio == 0).all() else "elasticnet"

    def set_params(self, **params: Any) -> Self:
        """As in scikit-learn. A name such as `loss__delta` sets a parameter of the loss."""
        prefix = "loss__"
        own = {
            key.removeprefix(prefix): params.pop(key) for key in [*params] if key.startswith(prefix)
        }
        super().set_params(**params)
        if own:
            try:
                self.loss: Any = (self.loss if callable(self.loss) else self._loss())(**own)
            except TypeError as error:
                raise ValueError(str(error)) from None
        return self

    def to_sklearn(self) -> Any:
        """The fitted model as scikit-learn's own objects; see docs/scikit-learn.md."""
        from .export import to_sklearn

        return to_sklearn(self)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def _resumes(self, partly: bool) -> bool:
        return (check_flag("warm_start", self.warm_start) or partly) and hasattr(self, "coef_")

    def _absorbing(self, source: Source, partly: bool = False) -> Source:
        """The source as it is fitted. Batches of one descent must agree on their scores."""
        if not source.has_offsets or is_softmax(self.loss):
            return source
        intercept = check_flag("fit_intercept", self.fit_intercept)
        return OffsetSource(source, self._loss(), may_shift=intercept and not partly)

    def _solve(
        self,
        source: Source,
        targets: Sequence[Target],
        resume: bool,
        partly: bool,
        X: Any,
    ) -> bool:
        """Sets the coefficients. `partly` makes it one epoch of sgd, if there is weight to add."""
        fitter, starts = Fitter(self, source, X, partly), None
        alpha = check_number("alpha", self.alpha)
        if resume:
            table = np.column_stack([np.atleast_2d(self.coef_), np.atleast_1d(self.intercept_)])
            table[:, -1] *= fitter.intercept
            if not partly:
                table[abs(table[:, -1]) == CERTAIN] = 0  # too flat there to start from
            starts = list(table) if len(table) == len(targets) else [table]
        jobs = [(source, target) for target in targets]
        with naming_columns(X, source.schema):
            solved = fitter.along(jobs, [alpha], starts, resume and partly)
        if solved:
            self._keep(solved[0] if partly else self._reported(solved, X, source)[0])
            self._progress = [fitter.progresses.get(at) for at in range(len(targets))]
            if source.schema or not resume:
                earlier = self._seen.weight if resume and partly and self._seen else 0.0
                self._record_columns(X, with_fitted_levels(source, solved[0], earlier))
            self._seen, self._has_offset = fitter.seen, source.has_offsets
            self._scales = (spread := fitter.spreads.get(source)) and fitter.columns.scales(spread)
            if not (alpha or partly):
                warn_of_absorbed(source.schema, type(self).__name__)
        return bool(solved)

    def _reported(
        self,
        solved: list[list[Solution]],
        X: Any,
        source: Source,
        alphas: np.ndarray | None = None,
        name: str | None = None,
    ) -> list[list[Solution]]:
        """Each alpha's solutions with their columns named. Warns of those that stopped short."""
        runs_away = any(solution._separating for step in solved for solution in step)
        if runs_away and (
            names := source.schema.encoded_names() if source.schema else column_names(X)
        ):
            solved = [[solution._named(names) for solution in step] for step in solved]
        short = [(at, s) for at, step in enumerate(solved) for s in step if not s.converged]
        messages = {solution.message: None for _, solution in short}
        if alphas is not None and short:
            at, first = short[0]
            count = f"{len(short)} of {len(solved) * len(solved[0])} fits stopped short"
            messages = {f"{count}; at alpha {alphas[at]:.3g}, {first.message}": None}
        for message in messages:
            text = f"{name or type(self).__name__}: {message}"
            warnings.warn(
                text, ConvergenceWarning, stacklevel=5 if alphas is None else 5 if name else 3
            )
        return solved

    def _keep(self, solutions: list[Solution]) -> None:
        self._set_table(table_of(solutions))
        self.n_iter_ = max(solution.n_iter for solution in solutions)
        self.solution_ = solutions[0] if len(solutions) == 1 else solutions

    def _set_table(self, table: np.ndarray) -> None:
        self.coef_ = table[:, :-1].copy()
        self.intercept_ = table[:, -1].copy()

    def _way_on(self, index: int, w: np.ndarray) -> Progress:
        """The descent that led to w, or else one that knows how much the model has seen."""
        earlier = self._progress[index] if self._progress else None
        if earlier and np.array_equal(earlier.model, w):
            return earlier
        return Progress.after(self._seen or Seen.assumed(len(w) - 1), w, self._generator())

    def _generator(self) -> np.random.Generator:
        seed = self.random_state
        if isinstance(seed, np.random.RandomState):
            seed = seed.randint(2**31)
        try:
            return np.random.default_rng(seed)
        except (TypeError, ValueError):
            raise ValueError(f"random_state must be a seed or a generator, not {seed!r}") from None
