"""scikit-learn's tests that our classes do not pass, by reason.

An entry is a test's name without `test_`, then perhaps a pattern that its parameters match.
"""

LISTED_FOR = (1, 9)

PRIVATE = "It calls or patches a private name, so it is not counted"
WORDING = "The error or warning is raised in other words; the test passes if those are ignored"

EXCEPTIONS = {
    PRIVATE: [
        "lassoCV_does_not_set_precompute",
        "logistic_cv_multinomial_score",
    ],
    WORDING: [
        "classifier_single_class",
        "enet_l1_ratio",
        "enet_nonfinite_params",
        "glm_wrong_y_range",
        "l1_ratio_non_elasticnet",
        "liblinear_multiclass_raises",
        "lr_penalty_l1ratio_incompatible",
        "max_iter max_iter[012]",
        "nan",
        "penalty_none",
        "ridge_individual_penalties",
    ],
    "It expects a refusal of what one of scikit-learn's algorithms cannot do, and we can": [
        "check_input_false",
        "check_solver_option",
        "error_interior_point_future",
        "large_sparse_matrix",
        "liblinear_with_large_values",
        "raises_value_error_if_positive_and_sparse",
        "ridge_fit_intercept_sparse_error",
        "ridge_positive_error_test",
        "sag_classifier_raises_error",
        "step_size_alpha_error",
    ],
    "It expects a warning from one of scikit-learn's algorithms, where ours converges": [
        "enet_coordinate_descent_raises_convergence",
        "lasso_alpha_warning",
        "lbfgs_solver_error",
        "linalg_warning_with_newton_solver",
        "max_iter max_iter3",
        "newton_cholesky_fallback_to_lbfgs",
        "ridge_fit_intercept_sparse_sag",
        "sparse_enet_coordinate_descent",
        "sparse_input_convergence_warning",
    ],
    "It counts the iterations of scikit-learn's algorithm": [
        "n_iter",
        "warm_start_convergence",
        "warm_start_convergence_with_regularizer_decrement",
    ],
    "It compares with where one of scikit-learn's algorithms stops, short of the optimum": [
        "1d_multioutput_enet_and_multitask_enet_cv",
        "1d_multioutput_lasso_and_multitask_lasso_cv",
        "binary_classifier_class_weight",
        "liblinear_dual_random_state",
        "logistic_cv",
        "sag_classifier_computed_correctly",
        "sag_multiclass_computed_correctly",
    ],
    "It asks for more digits than a gap of 1e-8 leaves: of a quantile's vertex, or of the gap": [
        "asymmetric_error 0.5",
        "lasso_dual_gap",
    ],
    "It expects X to be overwritten, which we never do": [
        "enet_copy_X_False_check_input_False",
        "inplace_data_preprocessing",
    ],
    "It expects a precomputed Gram matrix to be checked, which we do not read": [
        "elasticnet_precompute_incorrect_gram",
        "overridden_gram_matrix",
    ],
    "Refused by name: the identity link at a power other than 0, and max_iter=0": [
        "tweedie_link_argument identity",
        "tweedie_score identity-[123]",
        "zero_max_iter",
    ],
    "Callbacks are not called, and a warning says so": ["logistic_regression_callback_support"],
}
