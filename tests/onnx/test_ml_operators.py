"""The numeric operators of ai.onnx.ml."""

import numpy as np
from operator_cases import case, each_form, f, i, model_of

# Two trees of different depths, and their five leaves.
TREES = {
    "nodes_treeids": [0, 0, 0, 0, 0, 1, 1, 1],
    "nodes_nodeids": [0, 1, 2, 3, 4, 0, 1, 2],
    "nodes_modes": ["BRANCH_LEQ", "LEAF", "BRANCH_GT", "LEAF", "LEAF", "BRANCH_GTE", "LEAF", "LEAF"],
    "nodes_featureids": [0, 0, 2, 0, 0, 1, 0, 0],
    "nodes_values": [0.0, 0, 0.5, 0, 0, -0.25, 0, 0],
    "nodes_truenodeids": [1, 0, 3, 0, 0, 1, 0, 0],
    "nodes_falsenodeids": [2, 0, 4, 0, 0, 2, 0, 0],
    "nodes_missing_value_tracks_true": [1, 0, 0, 0, 0, 0, 0, 0],
}
ROWS = np.float32([*f(12, 3), [0, -0.25, 0.5], [np.nan] * 3])
MARGINS = [0.5, -1.0, 2.0, 0.25, -0.75]


def ml(name, op, *operands, **attributes):
    return case(name, f"ai.onnx.ml.{op}", *operands, **attributes)


def votes(prefix, targets, weights):
    lists = {"treeids": [0, 0, 0, 1, 1], "nodeids": [1, 3, 4, 1, 2], "ids": targets, "weights": weights}
    return TREES | {f"{prefix}_{name}": values for name, values in lists.items()}


def regressor(name, targets=(0, 1, 0, 0, 1), **attributes):
    return ml(name, "TreeEnsembleRegressor", ROWS, n_targets=2, **votes("target", targets, MARGINS), **attributes)


def classifier(name, labels, targets, weights, **attributes):
    attributes |= votes("class", targets, weights)
    return ml(name, "TreeEnsembleClassifier", ROWS, outputs=2, classlabels_int64s=labels, **attributes)


def machine(name, op, kernel, rows, outputs=1, **attributes):
    """Has 7 support vectors, and `rows` of coefficients."""
    attributes |= {"support_vectors": f(21).tolist(), "coefficients": f(7 * rows).tolist()}
    return ml(name, op, f(9, 3), outputs=outputs, kernel_type=kernel, kernel_params=[0.3, 0.5, 3.0], **attributes)


def voters(name, kernel, counts, calibrated=False):
    pairs = len(counts) * (len(counts) - 1) // 2
    attributes = {
        "vectors_per_class": counts,
        "classlabels_ints": [5, 3, 8, 1][: len(counts)],
        "rho": f(pairs).tolist(),
    }
    if calibrated:
        attributes |= {"prob_a": (-abs(f(pairs))).tolist(), "prob_b": f(pairs).tolist()}
    return machine(name, "SVMClassifier", kernel, len(counts) - 1, outputs=2, **attributes)


LINEAR = {"coefficients": f(6).tolist(), "intercepts": [0.5, -0.5]}

CASES = [
    # Each target always gets a vote: ONNX Runtime drops the base value of one that does not.
    regressor("summed", (0, 0, 0, 1, 1), base_values=[1.0, 2.0]),
    regressor("averaged", aggregate_function="AVERAGE"),
    regressor("least", aggregate_function="MIN"),
    classifier("three", [7, 8, 9], [0, 1, 2, 2, 0], MARGINS, post_transform="SOFTMAX", base_values=[0.1, 0.2, 0.3]),
    classifier("boosted", [0, 1], [0] * 5, MARGINS, post_transform="LOGISTIC", base_values=[0.1]),
    classifier("voting", [0, 1], [0] * 5, [0.1, 0.45, 0.3, 0.0, 0.35]),
    ml("two_targets", "LinearRegressor", f(5, 3), targets=2, **LINEAR),
    ml(
        "logistic", "LinearClassifier", f(5, 3), outputs=2, classlabels_ints=[4, 2], post_transform="LOGISTIC", **LINEAR
    ),
    machine("polynomial", "SVMRegressor", "POLY", 1, n_supports=7, rho=[0.5]),
    machine("one_class", "SVMRegressor", "RBF", 1, n_supports=7, rho=[0.1], one_class=1),
    ml("no_vectors", "SVMRegressor", f(5, 3), coefficients=f(3).tolist(), rho=[0.5], kernel_params=[0.0] * 3),
    voters("two", "LINEAR", [3, 4]),
    voters("four", "SIGMOID", [2, 1, 3, 1]),
    voters("two_calibrated", "RBF", [3, 4], calibrated=True),
    voters("four_calibrated", "RBF", [2, 1, 3, 1], calibrated=True),
    ml(
        "no_vectors",
        "SVMClassifier",
        f(5, 3),
        outputs=2,
        classlabels_ints=[4, 2, 9],
        coefficients=f(9).tolist(),
        rho=[0.5],
        kernel_params=[0.0] * 3,
    ),
    ml("by_feature", "Scaler", i(-9, 9, 2, 3), offset=[1.0, 2.0, 3.0], scale=[0.5, 2.0, -1.0]),
    ml("nan", "Imputer", ROWS, imputed_value_floats=[1.0, 2.0, 3.0], replaced_value_float=np.nan),
    ml("zero_row", "Normalizer", np.float32([[3, -4], [0, 0]]), norm="L1"),
    ml("plain", "Binarizer", f(2, 3), threshold=0.25),
    ml("list", "ArrayFeatureExtractor", f(5), i(0, 5, 3, 1)),
    ml("cuts_and_fills", "FeatureVectorizer", f(2, 3), f(2, 1), inputdimensions=[2, 3]),
]


@each_form(CASES)
def test_operator_agrees_with_onnxruntime(isorun, node, form):
    isorun.agrees_with_onnxruntime(*model_of(node, form))


def test_nodes_that_no_branch_leads_to_have_no_vote(isorun):
    (node,) = regressor("pruned").values
    node[4]["nodes_falsenodeids"] = [4, 0, 4, 0, 0, 2, 0, 0]
    node[4]["target_ids"] = [0] * 5
    first = np.where(ROWS[:, 0] > 0, MARGINS[2], MARGINS[0])
    second = np.where(ROWS[:, 1] >= -0.25, MARGINS[3], MARGINS[4])
    isorun.gives(*model_of(node, "fixed"), np.float32(np.c_[first + second, np.zeros(len(ROWS))]))


def test_trees_with_cycles_are_refused(isorun):
    (node,) = regressor("cyclic").values
    node[4]["nodes_truenodeids"] = [1, 0, 2, 0, 0, 1, 0, 0]
    isorun.refuses(model_of(node, "fixed")[0], "cycle")
