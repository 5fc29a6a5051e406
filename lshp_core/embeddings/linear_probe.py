"""A linear probe of user vectors: logistic regression on a binary label, scored by test AUC."""

from itertools import product

import numpy as np
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedKFold, train_test_split
from sklearn.preprocessing import normalize

from lshp_core.embeddings.representations import Features
from lshp_core.runtime.jit import BoolArray, FloatArray, IntArray
from lshp_core.stats.auc import DeLongComponents, compute_auc, compute_delong_components

FOLD_COUNT = 4
MIN_CLASS_SIZE = 8
_PENALTIES = (10.0, 1.0, 0.1)
_MAX_TRAINING_USERS = 20_000


def build_scaled_variants(features: Features) -> list[Features]:
    """Return `features` with and without L2 row normalization, since activity may help or hurt.

    Both variants have a total variance of one, so that one penalty grid suits every method.
    """

    def standardise_rows(rows: Features) -> Features:
        centre = rows.mean(axis=0)
        scale = np.sqrt(max((rows**2).sum() / rows.shape[0] - centre @ centre, 1e-12))
        return (rows if sparse.issparse(rows) else rows - centre) / scale

    return [
        standardise_rows(variant.astype(np.float64)) for variant in (normalize(features), features)
    ]


def run_cross_validation(
    variants: list[Features],
    labels: BoolArray,
    seed: int,
    training_size: int | None = None,
    repeats: int = 1,
) -> DeLongComponents:
    """Run stratified k-fold cross-validation, on at most `training_size` users per fit."""
    components = np.zeros(len(labels))
    for train_users, test_users in StratifiedKFold(
        FOLD_COUNT, shuffle=True, random_state=seed
    ).split(labels, labels):
        for repeat in range(repeats):
            sampled_users = _draw_stratified_sample(
                train_users, labels, training_size or _MAX_TRAINING_USERS, seed + repeat
            )
            scores = _fit_and_score(variants, labels, sampled_users, test_users, seed)
            components[test_users] += (
                compute_delong_components(scores, labels[test_users]) / repeats
            )
    return DeLongComponents(components, labels)


def _draw_stratified_sample(users: IntArray, labels: BoolArray, size: int, seed: int) -> IntArray:
    """Sample `size` of `users` in class proportion, with at least two per class."""
    if size >= len(users):
        return users
    shuffled = np.random.default_rng(seed).permutation(users)
    n_positive = int(np.clip(round(size * labels[users].mean()), 2, size - 2))
    return np.append(
        shuffled[labels[shuffled]][:n_positive], shuffled[~labels[shuffled]][: size - n_positive]
    )


def _fit_and_score(
    variants: list[Features],
    labels: BoolArray,
    train_users: IntArray,
    test_users: IntArray,
    seed: int,
) -> FloatArray:
    """Score `test_users`, tuning the variant and penalty on a quarter of `train_users`."""
    if sparse.issparse(variants[0]):  # a column that is zero in training gets zero weight
        used_columns = np.unique(variants[0][train_users].indices)
        variants = [rows[:, used_columns] for rows in variants]

    def compute_scores(
        candidate: tuple[int, float], fit_users: IntArray, score_users: IntArray
    ) -> FloatArray:
        rows = variants[candidate[0]]
        model = LogisticRegression(alpha=candidate[1], tol=1e-3, max_iter=1000)
        return model.fit(rows[fit_users], labels[fit_users]).decision_function(rows[score_users])

    best = 0, _PENALTIES[1]
    if min(labels[train_users].sum(), (~labels[train_users]).sum()) >= 4:
        tuning_users, validation_users = train_test_split(
            train_users, stratify=labels[train_users], random_state=seed
        )
        candidates = product(range(len(variants)), _PENALTIES)
        best = max(
            candidates,
            key=lambda candidate: compute_auc(
                compute_scores(candidate, tuning_users, validation_users), labels[validation_users]
            ),
        )
    return compute_scores(best, train_users, test_users)
