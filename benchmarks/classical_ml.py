"""Times scikit-learn, LightGBM and XGBoost pipelines on one thread beside ONNX Runtime, at batches of 1 and 1,000.

    pip install scikit-learn lightgbm xgboost skl2onnx onnxmltools
    python benchmarks/classical_ml.py

Each pipeline is trained on a seeded table with numeric and string columns, and converted as its library's manual says.
The converted models are kept in build/classical_ml.
"""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import one_thread
from numpy.typing import NDArray

FOLDER = Path(__file__).parent.parent / "build" / "classical_ml"
ROWS = 6000
NUMBERS = 24
# The categories of each string column.
CATEGORIES = (3, 12, 60, 200)


@functools.cache
def table() -> dict[str, NDArray[Any]]:
    random = np.random.default_rng(0)
    numbers = random.normal(size=(ROWS, NUMBERS)).astype(np.float32)
    codes = random.integers(0, CATEGORIES, (ROWS, len(CATEGORIES)))
    target = np.sin(numbers @ random.normal(size=NUMBERS) / 3) + numbers[:, 0] * numbers[:, 1] + codes.sum(1) % 3 / 2
    words = random.zipf(1.3, (ROWS, 30)) % 4000
    return {
        "numbers": numbers,
        "strings": np.char.add("category ", codes.astype(str)).astype(object),
        "text": np.array([[" ".join(f"w{word}" for word in row)] for row in words], object),
        "target": target,
    }


@dataclass(frozen=True)
class Recipe:
    # The module and class of the last step, and its settings.
    estimator: str
    settings: dict[str, Any]
    # 0 for a regression.
    classes: int = 0
    # What prepares the string columns: "one-hot", "ordinal" or "tf-idf". Without it, only numbers are used.
    encoding: str = ""
    # Whether the chances come as a list of dictionaries, as by default they do.
    zipmap: bool = False

    def columns(self) -> list[str]:
        return {"": ["numbers"], "tf-idf": ["text"]}.get(self.encoding, ["numbers", "strings"])


LIGHTGBM = {"verbose": -1, "n_jobs": 1}
RECIPES = {
    "LightGBM regressor": Recipe("lightgbm.LGBMRegressor", LIGHTGBM),
    "LightGBM binary, one-hot": Recipe("lightgbm.LGBMClassifier", LIGHTGBM, 2, "one-hot"),
    "LightGBM 5 classes, ordinal": Recipe("lightgbm.LGBMClassifier", LIGHTGBM, 5, "ordinal"),
    "LightGBM of 255 leaves": Recipe("lightgbm.LGBMRegressor", LIGHTGBM | {"num_leaves": 255, "min_child_samples": 5}),
    "LightGBM binary, dictionaries": Recipe("lightgbm.LGBMClassifier", LIGHTGBM | {"n_estimators": 400}, 2, "", True),
    "XGBoost regressor, ordinal": Recipe("xgboost.XGBRegressor", {"n_jobs": 1}, 0, "ordinal"),
    "XGBoost binary, one-hot": Recipe("xgboost.XGBClassifier", {"n_jobs": 1, "n_estimators": 300}, 2, "one-hot"),
    "XGBoost 10 classes": Recipe("xgboost.XGBClassifier", {"n_jobs": 1, "max_depth": 4}, 10),
    "XGBoost of depth 10": Recipe("xgboost.XGBRegressor", {"n_jobs": 1, "max_depth": 10}),
    "random forest, one-hot": Recipe("sklearn.ensemble.RandomForestClassifier", {"n_estimators": 50}, 3, "one-hot"),
    "random forest regressor": Recipe("sklearn.ensemble.RandomForestRegressor", {"n_estimators": 30, "max_depth": 12}),
    "extra trees, ordinal": Recipe("sklearn.ensemble.ExtraTreesClassifier", {"n_estimators": 30}, 2, "ordinal"),
    "gradient boosting": Recipe("sklearn.ensemble.GradientBoostingClassifier", {"max_features": 4}, 2),
    "decision tree": Recipe("sklearn.tree.DecisionTreeClassifier", {}, 4),
    "logistic regression, one-hot": Recipe("sklearn.linear_model.LogisticRegression", {}, 3, "one-hot"),
    "logistic regression, dictionaries": Recipe("sklearn.linear_model.LogisticRegression", {}, 4, "ordinal", True),
    "logistic regression, tf-idf": Recipe("sklearn.linear_model.LogisticRegression", {}, 2, "tf-idf"),
    "ridge, one-hot": Recipe("sklearn.linear_model.Ridge", {}, 0, "one-hot"),
    "naive Bayes, tf-idf": Recipe("sklearn.naive_bayes.MultinomialNB", {}, 5, "tf-idf"),
    "Gaussian naive Bayes": Recipe("sklearn.naive_bayes.GaussianNB", {}, 3),
    "perceptron, one-hot": Recipe("sklearn.neural_network.MLPClassifier", {"max_iter": 10}, 3, "one-hot"),
    "support vectors": Recipe("sklearn.svm.SVC", {}, 3),
    "support vector regression": Recipe("sklearn.svm.SVR", {}),
    "nearest neighbours": Recipe("sklearn.neighbors.KNeighborsRegressor", {}),
}


@functools.cache
def register_boosters() -> None:
    import lightgbm
    import xgboost
    from onnxmltools.convert.lightgbm.operator_converters.LightGbm import convert_lightgbm
    from onnxmltools.convert.xgboost.operator_converters.XGBoost import convert_xgboost
    from skl2onnx import update_registered_converter
    from skl2onnx.common import shape_calculator as shapes

    for classifier, regressor, convert in (
        (lightgbm.LGBMClassifier, lightgbm.LGBMRegressor, convert_lightgbm),
        (xgboost.XGBClassifier, xgboost.XGBRegressor, convert_xgboost),
    ):
        for kind, shape, options in (
            (classifier, shapes.calculate_linear_classifier_output_shapes, {"nocl": [False], "zipmap": [True, False]}),
            (regressor, shapes.calculate_linear_regressor_output_shapes, {"split": None}),
        ):
            update_registered_converter(kind, kind.__name__, shape, convert, options=options)


def train_and_convert(recipe: Recipe) -> bytes:
    import pkgutil

    from skl2onnx import convert_sklearn
    from skl2onnx.common.data_types import FloatTensorType, StringTensorType
    from sklearn import compose, feature_extraction, impute, pipeline, preprocessing

    register_boosters()
    scaling = pipeline.make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler())
    strings = list(range(NUMBERS, NUMBERS + len(CATEGORIES)))
    encoders = {
        "one-hot": preprocessing.OneHotEncoder(handle_unknown="ignore"),
        "ordinal": preprocessing.OrdinalEncoder(),
    }
    features = np.hstack([table()[column] for column in recipe.columns()])
    steps = [pkgutil.resolve_name(recipe.estimator)(**recipe.settings)]
    if recipe.encoding == "tf-idf":
        features = features[:, 0]
        steps.insert(0, feature_extraction.text.TfidfVectorizer())
    elif recipe.encoding:
        parts = (scaling, list(range(NUMBERS))), (encoders[recipe.encoding], strings)
        steps.insert(0, compose.make_column_transformer(*parts, sparse_threshold=0))
    target = table()["target"]
    if recipe.classes:
        target = target.argsort().argsort() * recipe.classes // ROWS
    trained = pipeline.make_pipeline(*steps).fit(features, target)

    inputs = [
        (column, (FloatTensorType if column == "numbers" else StringTensorType)([None, table()[column].shape[1]]))
        for column in recipe.columns()
    ]
    options = {id(steps[-1]): {"zipmap": recipe.zipmap}} if recipe.classes else {}
    if recipe.encoding == "tf-idf":
        options[id(steps[0])] = {"locale": "C.UTF-8"}  # type: ignore[dict-item]
    model = convert_sklearn(trained, initial_types=inputs, options=options, target_opset={"": 18, "ai.onnx.ml": 3})
    return bytes(model.SerializeToString())


def trials(name: str) -> Iterator[one_thread.Trial]:
    path = FOLDER / f"{name}.onnx"
    if not path.exists():
        FOLDER.mkdir(parents=True, exist_ok=True)
        path.write_bytes(train_and_convert(RECIPES[name]))
    for batch in (1, 1000):
        feed = {column: table()[column][:batch] for column in RECIPES[name].columns()}
        yield one_thread.Trial(f"batch {batch}", path.read_bytes(), feed)


if __name__ == "__main__":
    cases: dict[str, Callable[[], Any]] = {name: functools.partial(trials, name) for name in RECIPES}
    one_thread.run(__doc__, cases)
