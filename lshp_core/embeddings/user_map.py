"""The user map: a 2-D layout of users, clustered into named groups."""

from concurrent.futures import Future, wait
from functools import cache
from string import ascii_uppercase
from typing import Any

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from lshp_core.embeddings import umap_worker
from lshp_core.embeddings.clustering import (
    GroupDescriber,
    compute_g_statistic,
    find_groups,
    is_above_null,
)
from lshp_core.embeddings.labels import binary_labels
from lshp_core.embeddings.negative_sampling import Vectors
from lshp_core.embeddings.representations import UserVectors, to_dense
from lshp_core.events.attributes import attributes
from lshp_core.runtime.jit import IntArray, run_in_parallel
from lshp_core.runtime.progress import Progress, ignore_progress, scale_progress

MAX_UMAP_USERS = 8000  # any other users are positioned by their nearest embedded neighbours
MIN_UMAP_USERS = 30
WARMUP_MESSAGE = (
    "Preparing UMAP, which takes a minute the first time on a computer. This is a preview."
)
EVERYONE = "Everyone"
_NEIGHBOUR_COUNT = 15
# The event budget of all shuffles. A small log gets more, as its null statistic varies more.
_SHUFFLED_EVENTS = 40_000
_MAX_SHUFFLES = 7


class UserMap:
    """Users clustered into groups, with one summary per group in `cards`.

    `preview` contains the first two principal components, for use until `layout` finishes.
    `has_kinds` is true if the groups are more distinct than those of a shuffled log. If it is
    false and `n_groups` is None, all users form one group.

    Args:
        vectors: The log's `UserVectors`.
        method: A representation, such as "pv-dm", "skip-gram" or "freq".
        n_groups: The number of groups; by default selected by silhouette.
        progress: Called with a fraction and a message. It may raise `Cancelled` to stop.
        by_user: The user attributes for the cards; by default derived from the log.
    """

    def __init__(
        self,
        vectors: UserVectors,
        method: str = "pv-dm",
        n_groups: int | None = None,
        progress: Progress = ignore_progress,
        by_user: pd.DataFrame | None = None,
    ) -> None:
        self.log = vectors.log
        self.seed = vectors.settings.seed
        n_shuffles = int(np.clip(_SHUFFLED_EVENTS // len(self.log), 1, _MAX_SHUFFLES))
        shuffled_vectors = [
            UserVectors(self.log.shuffled(self.seed + 1 + index), vectors.settings)
            for index in range(n_shuffles)
        ]
        self.directions, *null_directions = run_in_parallel(
            lambda user_vectors: _compute_directions(
                user_vectors, method, scale_progress(progress, 0, 0.7)
            ),
            [vectors, *shuffled_vectors],
        )
        progress(0.7, "Finding groups")
        self.groups = find_groups(self.directions, self.seed, n_groups)
        null_statistics = [
            compute_g_statistic(
                user_vectors.log, find_groups(directions, self.seed, int(self.groups.max()) + 1)
            )
            for user_vectors, directions in zip(shuffled_vectors, null_directions, strict=True)
        ]
        self.has_kinds = is_above_null(compute_g_statistic(self.log, self.groups), null_statistics)
        if not (self.has_kinds or n_groups):
            self.groups = np.zeros_like(self.groups)
        self.attributes = attributes(self.log)[0] if by_user is None else by_user
        low_cardinality_names = [
            name
            for name, column in self.attributes.items()
            if 1 < column.nunique() <= len(column) / 5
        ]
        self.describer = GroupDescriber(
            self.log, binary_labels(self.attributes, low_cardinality_names)
        )
        self.cards = [
            self.describer.build_card(np.flatnonzero(self.groups == group))
            for group in range(self.groups.max() + 1)
        ]
        self.preview = _project_with_pca(self.directions, self.seed)

    @property
    def group_names(self) -> list[str]:
        """Each group's letter and two most typical actions, in descending order of size."""
        if len(self.cards) == 1:
            return [EVERYONE]
        return [
            f"{letter}: {card.name}"
            for letter, card in zip(ascii_uppercase, self.cards, strict=False)
        ]

    @property
    def note(self) -> str:
        """The warning to show with the groups, or an empty string if `has_kinds` is true."""
        if self.has_kinds:
            return ""
        subject = (
            "These groups are" if len(self.cards) > 1 else "No kinds of users show: groups are"
        )
        return (
            f"{subject} no more distinct in what they do than those of a shuffled log, so clumps "
            "on the map may be chance."
        )

    def layout(self, progress: Progress = ignore_progress) -> Vectors:
        """Compute the UMAP layout, or return `preview` if there are fewer than 30 users.

        Args:
            progress: Called with a fraction and a message. It may raise `Cancelled` to stop.

        Returns:
            The x and y coordinates, with shape (user_count, 2).
        """
        return _project_directions(self.directions, self.preview, self.seed, progress)

    def neighbours(self, user: object, n: int = 10) -> pd.DataFrame:
        """Find the users whose vectors have the highest cosine similarity to that of `user`.

        Args:
            user: A user id.
            n: The number of neighbours.

        Returns:
            Their rows of `users`, with a `similarity` column.
        """
        code = self.log.get_user_code(user)
        similarity = self.directions @ self.directions[code]
        similarity[code] = -np.inf
        nearest = np.argsort(-similarity, kind="stable")[: min(n, len(similarity) - 1)]
        return self.users(nearest).assign(similarity=similarity[nearest])

    def typical_user(self, codes: IntArray) -> str:
        """Find the most typical user of a set.

        Args:
            codes: Indices into `log.users`.

        Returns:
            The id of the user who is nearest to the set's centroid.
        """
        members = self.directions[codes]
        return str(self.log.users[codes[(members @ members.mean(axis=0)).argmax()]])

    def users(self, codes: IntArray | slice = slice(None)) -> pd.DataFrame:
        """List users with their groups.

        Args:
            codes: Indices into `log.users`; by default all.

        Returns:
            A table with the columns `user`, `group` and `events`.
        """
        names = np.array(self.group_names, object)
        return pd.DataFrame(
            {
                "user": self.log.users[codes],
                "group": names[self.groups[codes]],
                "events": self.log.events_per_user[codes],
            }
        )


def compute_layout(
    vectors: UserVectors, method: str, progress: Progress = ignore_progress
) -> Vectors:
    """Compute the result of `UserMap.layout`, without the groups or labels that it never uses."""
    directions = _compute_directions(vectors, method, scale_progress(progress, 0, 0.3))
    seed = vectors.settings.seed
    return _project_directions(directions, _project_with_pca(directions, seed), seed, progress)


def _project_directions(
    directions: Vectors, preview: Vectors, seed: int, progress: Progress
) -> Vectors:
    n_users = len(directions)
    if n_users < MIN_UMAP_USERS:
        return preview
    order = np.random.default_rng(seed).permutation(n_users)
    embedded_users, remaining_users = order[:MAX_UMAP_USERS], order[MAX_UMAP_USERS:]
    neighbour_index = NearestNeighbors(algorithm="brute").fit(directions[embedded_users])
    future = _submit_umap(
        directions[embedded_users], neighbour_index, preview[embedded_users], seed
    )
    try:
        while wait([future], 0.1).not_done:
            progress(0.3, "Laying out the map" if umap_worker.is_warm.is_set() else WARMUP_MESSAGE)
    finally:
        future.cancel()
    points = np.empty((n_users, 2), np.float32)
    points[embedded_users] = embedding = _compress_outliers(future.result())
    for start in range(0, len(remaining_users), 10_000):
        progress(0.7 + 0.3 * start / len(remaining_users), "Placing the other users")
        batch = remaining_users[start : start + 10_000]
        # Use the median: the mean of neighbours in two clusters would fall between the clusters.
        points[batch] = np.median(
            embedding[neighbour_index.kneighbors(directions[batch], 4, False)], axis=1
        )
    return points


def _compute_directions(vectors: UserVectors, method: str, progress: Progress) -> Vectors:
    """Return unit vectors, because a vector's norm mostly measures its user's activity."""
    return normalize(to_dense(vectors.features(method, progress)))


@cache
def warm_up_umap() -> None:
    """Trigger UMAP's JIT compilation in the background, with a small random input."""
    vectors = np.random.default_rng(0).normal(size=(60, 4)).astype(np.float32)
    _submit_umap(vectors, NearestNeighbors().fit(vectors), vectors[:, :2], 0)


def _submit_umap(
    vectors: Vectors, neighbour_index: NearestNeighbors, initial_layout: Vectors, seed: int
) -> Future[Any]:
    distances, neighbours = neighbour_index.kneighbors(n_neighbors=_NEIGHBOUR_COUNT - 1)
    # UMAP expects each point to be its own nearest neighbour, even among identical ones.
    neighbours = np.column_stack([np.arange(len(vectors)), neighbours]).astype(np.int32)
    distances = np.pad(distances, ((0, 0), (1, 0))).astype(np.float32)
    jitter = np.random.default_rng(seed).normal(0, 1e-3, initial_layout.shape)
    return umap_worker.submit_layout(
        vectors, neighbours, distances, np.float32(initial_layout + jitter), seed
    )


def _compress_outliers(points: Vectors) -> Vectors:
    """Compress large radii logarithmically, so that distant clusters do not shrink the rest.

    Distances between UMAP's clusters are not meaningful.
    """
    centred = points - np.median(points, axis=0)
    radius = np.linalg.norm(centred, axis=1, keepdims=True) + 1e-9
    threshold = np.quantile(radius, 0.8)
    excess = np.maximum(radius - threshold, 0)
    return np.asarray(
        centred * (radius - excess + threshold / 4 * np.log1p(4 * excess / threshold)) / radius,
        np.float32,
    )


def _project_with_pca(vectors: Vectors, seed: int) -> Vectors:
    if not np.ptp(vectors, axis=0).any():
        return np.zeros((len(vectors), 2), np.float32)
    return np.asarray(PCA(2, random_state=seed).fit_transform(vectors), np.float32)
