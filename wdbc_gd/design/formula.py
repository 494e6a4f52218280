"""Read a formula, and evaluate all that it names."""

import re
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import formulaic
import numpy as np
import pandas as pd
from formulaic.errors import FormulaicError
from formulaic.parser.types import Factor, Term

from .factors import Evaluated, Evaluator, FrameColumns, LevelFactor


class ModelFormula(NamedTuple):
    """`target ~ terms | absorbed`."""

    target: Factor
    terms: list[Term]
    absorbed: list[Term]

    @classmethod
    def parse(cls, text: str, data: FrameColumns, taken: Collection[str]) -> "ModelFormula":
        """A dot stands for the columns that are not the target, absorbed or `taken`."""
        first = cls._among(text, [*data])
        if not re.search(r"(?<![\w)\]])\.(?!\w)", text):
            return first
        taken = {
            *taken,
            *(name for each in _factors(first.absorbed) for name in each.required_variables),
        }
        return cls._among(text, [name for name in data if name not in taken])

    @classmethod
    def _among(cls, text: str, names: list[str]) -> "ModelFormula":
        if not isinstance(text, str):
            raise TypeError(f"the formula must be text, such as 'y ~ x', not {type(text).__name__}")
        try:
            found: Any = formulaic.Formula(
                text, _context={"__formulaic_variables_available__": names}
            )
        except (FormulaicError, SyntaxError) as error:
            hint = " To absorb the pairs of two categories, write a:b." * (
                "|" in text and "^" in text
            )
            cause = str(error).partition("\n")[0]
            raise ValueError(f"the formula {text!r} cannot be read: {cause}{hint}") from None
        left, right = getattr(found, "lhs", ()), getattr(found, "rhs", ())
        terms, *absorbed = right if isinstance(right, tuple) and right else [right]
        if isinstance(left, tuple) or len(left) != 1 or len(left[0].factors) != 1 or absorbed[1:]:
            raise ValueError(
                f"a formula is 'target ~ terms' or 'target ~ terms | absorbed', not {text!r}"
            )
        if any(len(_factors([term])) not in (0, len(term.factors)) for term in terms):
            raise ValueError(f"to scale a term of {text!r}, write it as I(2 * x)")
        categories = [term for each in absorbed for term in each if _factors([term])]
        return cls(left[0].factors[0], [*terms], categories)

    @property
    def factor_names(self) -> list[str]:
        return [each.expr for each in _factors([*self.terms, *self.absorbed])]

    def evaluated(
        self, evaluate: Evaluator, data: FrameColumns, categories: Collection[str] | None = None
    ) -> tuple[dict[str, Evaluated], dict[str, LevelFactor]]:
        """The factors of the terms, and those of the absorbed, which are all categories.

        For later rows, `categories` names those that were in the fit.
        """
        absorbed: dict[str, Any] = {
            each.expr: evaluate(each, data, is_category=True) for each in _factors(self.absorbed)
        }
        for name, found in absorbed.items():
            is_bare = not name.startswith("C(")
            if not isinstance(found, LevelFactor) or (is_bare and _has_fractions(found)):
                raise ValueError(
                    f"only categories can be absorbed: if {name} is one, write C({name})"
                )
        factors = {
            each.expr: evaluate(each, data, each.expr in (categories or ()))
            for each in _factors(self.terms)
        }
        for name, found in factors.items() if categories is not None else ():
            if isinstance(found, LevelFactor) and name not in (categories or ()):
                raise ValueError(f"{name} held numbers in the fit, but here it does not")
        return factors, absorbed


def _factors(terms: list[Term]) -> list[Factor]:
    """Without the 1 of an intercept."""
    every = (factor for term in terms for factor in term.factors)
    return [factor for factor in dict.fromkeys(every) if factor.eval_method.value != "literal"]


def _has_fractions(found: LevelFactor) -> bool:
    return found.levels.dtype.kind == "f" and bool((found.levels % 1 != 0).any())


def scoped_terms(
    formula: ModelFormula, factors: Mapping[str, Evaluated]
) -> list[list[tuple[str, bool]]]:
    """The products that formulaic would make: each factor's name, and whether it loses a level.

    That depends only on which factors span the intercept, so two rows stand in for the data.
    """
    products = [[each.expr for each in _factors([term])] for term in formula.terms]
    if formula.absorbed and [] not in products:
        products.insert(0, [])
    if not products:
        raise ValueError("the formula has no terms")
    spanning = {name for name, found in factors.items() if getattr(found, "spans_intercept", False)}
    if not spanning:
        return [[(name, False) for name in names] for names in products]
    data = {name: pd.Categorical([0, 1]) if name in spanning else np.zeros(2) for name in factors}
    one = [Factor("1", eval_method="literal")]
    terms = [Term([Factor(name, eval_method="lookup") for name in own] or one) for own in products]
    matrix = formulaic.Formula(terms, _ordering="none").get_model_matrix(
        pd.DataFrame(data), output="numpy"
    )
    return [
        [(each.factor.expr, each.reduced) for each in scoped.factors]
        for term in matrix.model_spec.structure
        for scoped in term.scoped_terms
    ]
