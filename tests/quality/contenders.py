"""Trains nntui or boosted trees on a table's training rows, and scores them on its test rows.

The error is the mean absolute error of values, or 1 - AUC of classes. With more than two classes,
AUC is the mean of each class's against the rest.
"""

import time
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
from program import Program
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.metrics import mean_absolute_error, roc_auc_score
from tables import REGRESSION, Split

MOST_TREE_CATEGORIES = 255


@dataclass
class Result:
    error: float
    seconds: float  # of training


def error_on_test_rows(split: Split, predictions: pd.DataFrame) -> float:
    """`predictions` are as nntui writes them: a column of values, or p_NAME for each class."""
    truth = pd.read_csv(split.test)[split.table.target]
    if split.table.task == REGRESSION:
        return float(mean_absolute_error(truth, predictions["prediction"]))
    areas = [roc_auc_score(truth == name, predictions[f"p_{name}"]) for name in truth.unique()]
    return 1 - float(sum(areas)) / len(areas)


def try_nntui(program: Program, split: Split, run: Path, command: list[str]) -> Result:
    """`command` is train or search, a model, and any flags."""
    outcome = program.make_run(run, *command, split.train, "--task", split.table.task)
    return Result(error_on_test_rows(split, program.predict(run, split.test)), outcome.seconds)


def features_for_trees(rows: pd.DataFrame, training: pd.DataFrame) -> pd.DataFrame:
    """Trees get what nntui derives from dates, and categories and empty cells natively."""
    features = {}
    for name in training.columns[:-1]:
        if pd.api.types.is_numeric_dtype(training[name]):
            features[name] = rows[name].astype(float)
        elif training[name].dropna().str.match(r"\d{4}-\d\d-\d\d").all():
            dates = pd.to_datetime(rows[name], format="ISO8601", utc=True)
            features[name] = (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds()
            for part in "year", "month", "weekday", "hour":
                features[f"{name} {part}"] = getattr(dates.dt, part)
        else:
            known = training[name].value_counts().index[:MOST_TREE_CATEGORIES]
            cells = rows[name].where(rows[name].isin(known))
            features[name] = cells.astype(pd.CategoricalDtype(known))
    return pd.DataFrame(features)


def try_trees(split: Split, seed: int) -> Result:
    training = pd.read_csv(split.train)
    is_regression = split.table.task == REGRESSION
    kind = HistGradientBoostingRegressor if is_regression else HistGradientBoostingClassifier
    trees = kind(categorical_features="from_dtype", random_state=seed)
    started = time.monotonic()
    trees.fit(features_for_trees(training, training), training[split.table.target])
    seconds = time.monotonic() - started

    features = features_for_trees(pd.read_csv(split.test), training)
    if is_regression:
        predictions = pd.DataFrame({"prediction": trees.predict(features)})
    else:
        names = [f"p_{name}" for name in trees.classes_]
        predictions = pd.DataFrame(trees.predict_proba(features), columns=names)
    return Result(error_on_test_rows(split, predictions), seconds)
