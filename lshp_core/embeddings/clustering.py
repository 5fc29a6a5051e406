"""Clustering users by their vectors, and describing each cluster by its actions."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances, silhouette_score

from lshp_core.embeddings.negative_sampling import Vectors
from lshp_core.events.event_log import EventLog
from lshp_core.runtime.jit import IntArray, run_in_parallel
from lshp_core.runtime.thread_limits import limit_openmp_threads
from lshp_core.text.escaping import truncate_middle

_CANDIDATE_GROUP_COUNTS = range(2, 9)
_KMEANS_SAMPLE_SIZE = 5000
_SILHOUETTE_SAMPLE_SIZE = 1500
ACTION_NAME_WIDTH = 30  # characters per action in a group's name
# The largest k within this fraction of the best silhouette is selected, as the most informative.
_MIN_RELATIVE_SILHOUETTE = 0.9
# Even unimodal data splits into two halves, so k = 2 needs a silhouette above this.
_MIN_TWO_GROUP_SILHOUETTE = 0.25
_NULL_MARGIN_FACTOR = 1.25
_NULL_MARGIN_SIGMAS = 4


class GroupCard(NamedTuple):
    """The size of a group of users, and the actions and labels that distinguish it."""

    name: str
    users: int
    share: float
    median_events: float
    actions: pd.DataFrame  # action, did_it (the share of these users), lift
    labels: pd.DataFrame  # label, rate, overall


def find_groups(vectors: Vectors, seed: int, n_groups: int | None = None) -> IntArray:
    """Return each user's k-means cluster, numbered by descending size.

    k is `n_groups`, or is selected by silhouette if that is None.
    """
    sample = vectors[np.random.default_rng(seed).permutation(len(vectors))[:_KMEANS_SAMPLE_SIZE]]
    distinct_count = len(np.unique(sample, axis=0))
    group_counts = (
        [min(n_groups, distinct_count)]
        if n_groups
        else [k for k in _CANDIDATE_GROUP_COUNTS if k <= min(distinct_count, len(sample) // 5)]
    )

    def fit_kmeans(k: int) -> KMeans:
        with limit_openmp_threads():
            return KMeans(k, n_init=3, random_state=seed).fit(sample)

    models = run_in_parallel(fit_kmeans, group_counts or [1])
    if len(models) > 1:
        assignments = [model.labels_[:_SILHOUETTE_SAMPLE_SIZE] for model in models]
        distances = pairwise_distances(sample[:_SILHOUETTE_SAMPLE_SIZE])
        silhouettes = run_in_parallel(
            lambda assignment: (
                silhouette_score(distances, assignment, metric="precomputed")
                if len(set(assignment)) > 1
                else 0
            ),
            assignments,
        )
        if silhouettes[0] <= _MIN_TWO_GROUP_SILHOUETTE:
            silhouettes[0] = 0
        models = [
            model
            for model, silhouette in zip(models, silhouettes, strict=True)
            if silhouette >= min(_MIN_RELATIVE_SILHOUETTE * max(silhouettes), max(silhouettes))
        ]
    groups = models[-1].predict(vectors)
    return np.argsort(np.argsort(-np.bincount(groups), kind="stable"))[groups]


def compute_g_statistic(log: EventLog, groups: IntArray) -> float:
    """Return the G statistic of the contingency table of groups by actions."""
    membership = sparse.csr_array((np.ones(len(groups)), (groups, np.arange(len(groups)))))
    contingency = (membership @ log.counts).tocoo()
    expected = (
        contingency.sum(axis=1)[contingency.row] * log.events_per_action[contingency.col] / len(log)
    )
    return float(2 * (contingency.data * np.log(contingency.data / expected)).sum())


def is_above_null(observed: float, null_statistics: list[float]) -> bool:
    """Return whether the `observed` G statistic exceeds those of shuffled logs by a margin.

    The test is needed because k-means returns clusters for any input.
    """
    null_maximum = max(*null_statistics, 1.0)
    return (
        observed
        > _NULL_MARGIN_FACTOR * null_maximum + _NULL_MARGIN_SIGMAS * (2 * null_maximum) ** 0.5
    )


class GroupDescriber:
    """Builds cards with equal user weights, so that a few very active users cannot dominate."""

    def __init__(self, log: EventLog, labels: pd.DataFrame) -> None:
        self.log = log
        self.labels = labels.astype("Float64")
        self.action_shares = sparse.csr_array(log.counts / log.events_per_user[:, None])
        self.overall_shares = self.action_shares.mean(axis=0)

    def build_card(self, users: IntArray, n_actions: int = 5) -> GroupCard:
        user_shares = self.action_shares[users]
        group_shares = user_shares.mean(axis=0)
        user_fractions = user_shares.sign().mean(axis=0)
        lift = group_shares / np.maximum(self.overall_shares, 1e-300)
        # The KL divergence term: high for actions that are frequent here and rare overall.
        scores = group_shares * np.log(np.maximum(lift, 1))
        top_actions = [
            code for code in np.lexsort((-group_shares, -scores))[:n_actions] if scores[code] > 1e-9
        ] or [int(group_shares.argmax())]
        actions = pd.DataFrame(
            {
                "action": self.log.actions[top_actions],
                "did_it": user_fractions[top_actions],
                "lift": lift[top_actions],
            }
        )
        rates = pd.DataFrame(
            {"rate": self.labels.iloc[users].mean(), "overall": self.labels.mean()}, dtype=float
        ).dropna()
        label_order = (
            (rates["rate"] - rates["overall"])
            .abs()
            .sort_values(ascending=False, kind="stable")
            .index
        )
        return GroupCard(
            " · ".join(
                truncate_middle(action, ACTION_NAME_WIDTH) for action in actions["action"][:2]
            ),
            len(users),
            len(users) / len(self.log.users),
            float(np.median(self.log.events_per_user[users])),
            actions,
            rates.loc[label_order].rename_axis("label").reset_index(),
        )
