"""State migrations of the transformers and classifiers, except those of the order_aware recipe."""

import numpy as np

from skdx.persistence._state import Migration, State


def convert_forest_to_arrays(state: State) -> State:
    """Replace scikit-learn's ``RandomForestRegressor`` by its concatenated node arrays."""
    if "forest_" in state:
        trees = [estimator["tree_"] for estimator in state.pop("forest_")["estimators_"]]
        state["trees_"] = {
            "node_count": np.array([tree["node_count"] for tree in trees]),
            "value": np.concatenate([tree["values"][..., 0] for tree in trees]),
        } | {
            field: np.concatenate([tree["nodes"][field] for tree in trees])
            for field in ("left_child", "right_child", "feature", "threshold")
        }
    return state


def convert_svm_to_arrays(state: State) -> State:
    """Replace each output's ``SVC``, or its constant margin, by shared support vectors."""
    if "machines_" in state:
        outputs = state.pop("machines_")
        one_hot = np.eye(len(outputs))
        vectors, coefficients = [np.empty((0, state["n_features_in_"]))], [one_hot[:0]]
        state["intercept_"] = np.empty(len(outputs))
        for index, svc in enumerate(outputs):
            state["intercept_"][index] = svc["intercept_"][0] if isinstance(svc, dict) else svc
            if isinstance(svc, dict):
                vectors.append(svc["support_vectors_"])
                coefficients.append(np.outer(svc["dual_coef_"], one_hot[index]))
        state["support_vectors_"], state["dual_coef_"] = np.vstack(vectors), np.vstack(coefficients)
    return state


MIGRATIONS: dict[str, list[Migration]] = {
    "ForestClassifier": [convert_forest_to_arrays],
    "SVMClassifier": [convert_svm_to_arrays],
}
