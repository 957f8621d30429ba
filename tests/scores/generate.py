"""Writes files/: two small tables, linear models of them, and scikit-learn's scores for those.

Run it by hand. The features take few values, so that many rows tie.
"""

import json
import struct
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import metrics
from sklearn.dummy import DummyClassifier, DummyRegressor

FILES = Path(__file__).with_name("files")
FEATURES = ["a", "b", "c", "d"]
ANIMALS = np.array(["cat", "dog", "eel", "fox"])
KINDS = 40  # more than have a confusion matrix
random = np.random.default_rng(1)


def make_table(rows):
    x = random.integers(0, 3, (rows, len(FEATURES)))
    noisy = x + random.normal(0, 0.7, x.shape)
    return pd.DataFrame(x, columns=FEATURES).assign(
        size=(1000 + 5 * noisy[:, 0]).round(1),
        cost=np.exp(1.5 * noisy[:, 1]).round(3),
        sick=np.where(noisy[:, 0] > 1.4, "yes", "no"),
        tall=np.where(noisy[:, 1] > 0.6, "yes", "no"),
        animal=ANIMALS[noisy.argmax(1)],
        kind=[f"k{row % KINDS:02}" for row in range(rows)],
    )


def save_weights(name, weight):
    weight = weight.astype("<f4")
    end = weight.nbytes
    entry = {"dtype": "F32", "shape": weight.shape, "data_offsets": [0, end]}
    header = json.dumps({"out.weight": entry}).encode()
    path = FILES / f"{name}.safetensors"
    path.write_bytes(struct.pack("<Q", len(header)) + header + weight.tobytes())


def outputs_of(weights):
    x = train[FEATURES]
    return ((test[FEATURES] - x.mean()) / x.std(ddof=0)).to_numpy() @ WEIGHTS[weights].T


def value_scores(truth, predicted):
    return {
        "mae": metrics.mean_absolute_error(truth, predicted),
        "rmse": metrics.root_mean_squared_error(truth, predicted),
        "r2": metrics.r2_score(truth, predicted),
    }


def values(targets, weights, forward=lambda y: y, back=lambda y: y):
    stored = forward(train[targets].to_numpy())
    predicted = back(outputs_of(weights) * stored.std(0) + stored.mean(0))
    guess = DummyRegressor().fit(train[FEATURES], train[targets]).predict(test[FEATURES])
    scores = value_scores(test[targets], predicted)
    if len(targets) > 1:
        scores["targets"] = [
            value_scores(test[name], predicted[:, i]) for i, name in enumerate(targets)
        ]
    return scores, value_scores(test[targets], guess)


def answer_scores(truth, predicted, average):
    return {
        "accuracy": np.mean(truth == predicted),
        "f1": metrics.f1_score(truth, predicted, average=average, zero_division=0),
    }


def detections(truth, predicted, count):
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        truth, predicted, labels=range(count), zero_division=0
    )
    return [{"precision": precision[i], "recall": recall[i], "f1": f1[i]} for i in range(count)]


def classes(target, weights):
    """A class with no samples has no AUC, and is left out of the mean."""
    names = sorted(set(train[target]))
    truth = test[target].map(names.index).to_numpy()
    logits = outputs_of(weights)
    if logits.shape[1] == 1:
        logits = np.hstack([np.zeros_like(logits), logits])
    chances = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    ranked = [1] if len(names) == 2 else sorted(set(truth))
    average = "binary" if len(names) == 2 else "macro"
    scores = answer_scores(truth, logits.argmax(1), average)
    scores["auc"] = np.mean([metrics.roc_auc_score(truth == i, chances[:, i]) for i in ranked])
    scores["classes"] = detections(truth, logits.argmax(1), len(names))
    guesser = DummyClassifier().fit(train[FEATURES], train[target].map(names.index))
    return scores, answer_scores(truth, guesser.predict(test[FEATURES]), average) | {"auc": 0.5}


def labels(targets, weights):
    truth = (test[targets] == "yes").to_numpy(int)
    logits = outputs_of(weights)
    scores = answer_scores(truth, logits > 0, "macro")
    scores["auc"] = metrics.roc_auc_score(truth, logits)
    scores["labels"] = detections(truth, logits > 0, len(targets))
    guesser = DummyClassifier().fit(train[FEATURES], (train[targets] == "yes").to_numpy(int))
    return scores, answer_scores(truth, guesser.predict(test[FEATURES]), "macro") | {"auc": 0.5}


def rounded(value):
    if isinstance(value, dict):
        return {key: rounded(each) for key, each in value.items()}
    if isinstance(value, list):
        return [rounded(each) for each in value]
    return round(float(value), 8) if isinstance(value, float) else value


def case(name, targets, weights, result, flags=""):
    unused = ",".join(column for column in train if column not in FEATURES + targets)
    flags = f"--target {','.join(targets)} --ignore {unused} {flags}".strip()
    scores, baseline = result
    return rounded(
        {"name": name, "flags": flags, "weights": weights, "scores": scores, "baseline": baseline}
    )


WEIGHTS = {
    "one": np.eye(1, 4),
    "two": np.eye(2, 4),
    "four": np.eye(4),
    "forty": random.normal(size=(KINDS, 4)).round(2),
}
train = make_table(121)
test = make_table(90).query("animal != 'eel'")
train.to_csv(FILES / "train.csv", index=False)
test.to_csv(FILES / "test.csv", index=False)
for weights_name, matrix in WEIGHTS.items():
    save_weights(weights_name, matrix)

cases = [
    case("value", ["size"], "one", values(["size"], "one")),
    case("values", ["size", "cost"], "two", values(["size", "cost"], "two")),
    case("log", ["cost"], "one", values(["cost"], "one", np.log, np.exp), "--target-transform log"),
    case("two-classes", ["tall"], "two", classes("tall", "two")),
    case("one-logit", ["sick"], "one", classes("sick", "one"), "--loss bce"),
    case("absent-class", ["animal"], "four", classes("animal", "four")),
    case("many-classes", ["kind"], "forty", classes("kind", "forty")),
    case("labels", ["sick", "tall"], "two", labels(["sick", "tall"], "two")),
]
(FILES / "expected.jsonl").write_text("".join(json.dumps(each) + "\n" for each in cases))
