"""Freshly trained classifiers that guess an attribute. Each returns test users × classes of scores.

Settings are chosen on a part of the fitting users, never on the test users.
"""

import copy
import itertools
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import StandardScaler

from recaudit.stats.arrays import Floats, Ints
from recaudit.stats.auc import class_aucs

Features = Any
"""A dense or sparse matrix with a row a user."""


@dataclass(frozen=True)
class _Effort:
    columns: int
    inverse_penalties: tuple[float, ...]
    steps: int
    hidden: tuple[int, ...]
    looks: int
    patience: int
    trees: int


_THOROUGH = _Effort(20_000, (0.003, 0.03, 0.3, 3, 100), 200, (256, 64), 100, 8, 200)
_QUICK = _Effort(1_500, (0.03, 0.3, 3), 40, (32,), 20, 3, 30)


_LEAST_GAIN = 0.002
_PLENTY = 4000
"""Users enough to choose a setting, to grow one tree, or for an MLP to learn from between two looks."""


@dataclass(frozen=True)
class _Task:
    """`features` has each distinct row once, and `fit` and `test` have each user's row of it."""

    features: Features
    fit: Ints
    labels: Ints
    test: Ints
    inner: Ints
    held: Ints
    effort: _Effort
    seed: int

    def trained(self, model: Any, users: Ints | slice) -> Any:
        """Users with the same row and label become one weighted example."""
        classes = int(self.labels.max()) + 1
        pairs, counts = np.unique(self.fit[users] * classes + self.labels[users], return_counts=True)
        return model.fit(self.features[pairs // classes], pairs % classes, sample_weight=counts)

    def scores(self, model: Any, rows: Ints) -> Floats:
        distinct, which = np.unique(rows, return_inverse=True)
        scores: Floats = model.predict_proba(self.features[distinct])[which]
        return scores

    def merit(self, model: Any) -> float:
        """A model's mean AUC over the classes, on the held-back fitting users."""
        return float(class_aucs(self.scores(model, self.fit[self.held]), self.labels[self.held])[0].mean())


def _linear(task: _Task) -> Floats:
    firsts = task.inner[np.unique(task.labels[task.inner], return_index=True)[1]]
    some = np.union1d(task.inner[:_PLENTY], firsts)
    # Each fit starts from the last. With more users than the path is traced on, it need not be as exact.
    tolerance = 1e-4 if len(task.inner) <= _PLENTY else 1e-3
    model, path = LogisticRegression(max_iter=task.effort.steps, tol=tolerance, warm_start=True), []
    for inverse_penalty in task.effort.inverse_penalties:
        path.append(copy.deepcopy(task.trained(model.set_params(C=inverse_penalty), some)))
    return task.scores(task.trained(max(path, key=task.merit), slice(None)), task.test)


def _mlp(task: _Task) -> Floats:
    # scikit-learn stops early on accuracy, which stays flat when one class dominates; this stops on AUC.
    model = MLPClassifier(
        task.effort.hidden,
        alpha=0.01,
        batch_size=int(np.clip(len(task.inner) // 8, 8, 200)),
        learning_rate_init=0.003,
        random_state=np.random.RandomState(task.seed),
    )
    parts = itertools.cycle(np.array_split(task.inner, -(-len(task.inner) // _PLENTY)))
    most, best_look, best = -1.0, 0, model
    for look, users in zip(range(task.effort.looks), parts, strict=False):
        model.partial_fit(task.features[task.fit[users]], task.labels[users], classes=np.unique(task.labels))
        if (merit := task.merit(model)) > most + _LEAST_GAIN:
            most, best_look, best = merit, look, copy.deepcopy(model)
        elif look - best_look >= task.effort.patience:
            break
    return task.scores(best, task.test)


def _trees(task: _Task) -> Floats:
    # A sparse column marks a few users, so a larger leaf would forbid most splits.
    leaf = 2 if sparse.issparse(task.features) else 5
    forest = ExtraTreesClassifier(
        task.effort.trees, min_samples_leaf=leaf, max_depth=60, random_state=task.seed
    )
    if len(np.unique(task.fit)) > 2 * _PLENTY:
        # With so many rows, a few trees on samples of them are as good.
        forest.set_params(
            n_estimators=min(task.effort.trees, 40),
            bootstrap=True,
            max_samples=_PLENTY,
            min_samples_leaf=2 * leaf,
        )
    return task.scores(task.trained(forest, slice(None)), task.test)


def _prepared(fit: Features, test: Features, columns: int) -> Features:
    """Both in one matrix: standardised if dense, and if sparse, in the columns that most users have."""
    if sparse.issparse(fit):
        users = np.bincount(fit.indices, minlength=fit.shape[1])
        kept = np.sort(np.argsort(-users, kind="stable")[: np.clip(np.count_nonzero(users), 1, columns)])
        both = sparse.vstack([fit, test], format="csr")[:, kept]
        both.indices, both.indptr = sparse.safely_cast_index_arrays(both, np.int32)
    else:
        both = StandardScaler().fit(fit).transform(np.vstack([fit, test]))
    return both.astype(np.float32)


def guesses(fit: Features, labels: Ints, test: Features, seed: int, thorough: bool) -> dict[str, Floats]:
    """Each attacker's scores for `test`, after learning `labels` (0, 1, ...) from `fit`."""
    effort, seed = _THOROUGH if thorough else _QUICK, seed % 2**32
    both = _prepared(fit, test, effort.columns)
    # Rows that differ have different projections on a random direction.
    projected = both @ np.random.default_rng(0).standard_normal(both.shape[1])
    _, firsts, rows = np.unique(projected, return_index=True, return_inverse=True)
    inner, held = train_test_split(np.arange(len(labels)), test_size=0.2, stratify=labels, random_state=seed)
    task = _Task(both[firsts], rows[: len(labels)], labels, rows[len(labels) :], inner, held, effort, seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return {"linear": _linear(task), "mlp": _mlp(task), "trees": _trees(task)}
