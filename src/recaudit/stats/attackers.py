"""Freshly trained classifiers that guess an attribute. Each returns test users × classes of scores.

Settings are chosen on a part of the fitting users, never on the test users.
"""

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
from recaudit.stats.auc import macro_auc

Features = Any
"""A dense or sparse matrix with a row a user."""


@dataclass(frozen=True)
class _Effort:
    columns: int
    inverse_penalties: tuple[float, ...]
    steps: int
    hidden: tuple[int, ...]
    epochs: int
    patience: int
    trees: int


_THOROUGH = _Effort(20_000, (0.003, 0.03, 0.3, 3, 100), 200, (256, 64), 100, 8, 200)
_QUICK = _Effort(1_500, (0.03, 0.3, 3), 40, (32,), 20, 3, 30)


@dataclass(frozen=True)
class _Task:
    fit: Features
    labels: Ints
    test: Features
    inner: Ints
    held: Ints
    effort: _Effort
    seed: int

    def merit(self, model: Any) -> float:
        """A model's AUC on the held-back fitting users."""
        return macro_auc(model.predict_proba(self.fit[self.held]), self.labels[self.held])[0]


def _linear(task: _Task) -> Floats:
    def trained(c: float, rows: Ints | slice) -> Any:
        return LogisticRegression(C=c, max_iter=task.effort.steps).fit(task.fit[rows], task.labels[rows])

    best = max(task.effort.inverse_penalties, key=lambda c: task.merit(trained(c, task.inner)))
    return np.asarray(trained(best, slice(None)).predict_proba(task.test))


def _mlp(task: _Task) -> Floats:
    # scikit-learn stops early on accuracy, which stays flat when one class dominates; this stops on AUC.
    model = MLPClassifier(
        task.effort.hidden,
        alpha=0.01,
        batch_size=int(np.clip(len(task.inner) // 8, 8, 200)),
        learning_rate_init=0.003,
        random_state=np.random.RandomState(task.seed),
    )
    features, labels = task.fit[task.inner], task.labels[task.inner]
    best, best_epoch, scores = -1.0, 0, None
    for epoch in range(task.effort.epochs):
        merit = task.merit(model.partial_fit(features, labels, classes=np.unique(labels)))
        if merit > best:
            best, best_epoch, scores = merit, epoch, model.predict_proba(task.test)
        elif epoch - best_epoch >= task.effort.patience:
            break
    return np.asarray(scores)


def _trees(task: _Task) -> Floats:
    # A sparse column marks a few users, so a larger leaf would forbid most splits.
    leaf = 2 if sparse.issparse(task.fit) else 5
    forest = ExtraTreesClassifier(
        task.effort.trees, min_samples_leaf=leaf, max_depth=60, random_state=task.seed
    )
    return np.asarray(forest.fit(task.fit, task.labels).predict_proba(task.test))


def _prepared(fit: Features, test: Features, columns: int) -> tuple[Features, Features]:
    """Dense features standardised; sparse ones as they are, in the columns that most users have."""
    if sparse.issparse(fit):
        users = np.bincount(fit.indices, minlength=fit.shape[1])
        kept = np.sort(np.argsort(-users, kind="stable")[: np.clip(np.count_nonzero(users), 1, columns)])
        fit, test = fit[:, kept], test[:, kept]
        for part in (fit, test):
            part.indices, part.indptr = sparse.safely_cast_index_arrays(part, np.int32)
    else:
        scaler = StandardScaler().fit(fit)
        fit, test = scaler.transform(fit), scaler.transform(test)
    return fit.astype(np.float32), test.astype(np.float32)


def guesses(fit: Features, labels: Ints, test: Features, seed: int, thorough: bool) -> dict[str, Floats]:
    """Each attacker's scores for `test`, after learning `labels` (0, 1, ...) from `fit`."""
    effort, seed = _THOROUGH if thorough else _QUICK, seed % 2**32
    fit, test = _prepared(fit, test, effort.columns)
    inner, held = train_test_split(np.arange(len(labels)), test_size=0.2, stratify=labels, random_state=seed)
    task = _Task(fit, labels, test, inner, held, effort, seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return {"linear": _linear(task), "mlp": _mlp(task), "trees": _trees(task)}
