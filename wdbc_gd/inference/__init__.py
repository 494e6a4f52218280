"""Standard errors: `of_model` for a fitted estimator, and `of_formula` for a formula."""
