"""`UserVectors`: one interface to every method of representing users as vectors."""

import threading
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import pandas as pd
from scipy import sparse

from lshp_core.embeddings.negative_sampling import Vectors
from lshp_core.embeddings.paragraph_vectors import ParagraphVectors
from lshp_core.embeddings.settings import (
    COUNT_METHODS,
    INSTALLED_METHODS,
    METHODS,
    MIN_USERS,
    EmbedSettings,
)
from lshp_core.embeddings.skip_gram import SkipGram
from lshp_core.events.event_log import EventLog
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.progress import Progress, ignore_progress, scale_progress
from lshp_core.text.rich_text import format_count

Features = Any  # shape (user_count, size): a dense array, or a sparse one for Bin and Freq
# Concurrent requests for a model train it once. A lock on the instance would prevent pickling.
_TRAINING_LOCKS: WeakValueDictionary[tuple[int, str], threading.Lock] = WeakValueDictionary()


class UserVectors:
    """The vector representations of one log's users. Each model is trained on first use.

    Args:
        log: A log with at least 10 users and 2 actions.
        settings: An `EmbedSettings`.
        options: Overrides of the fields of `settings`, such as `size=32`.
    """

    def __init__(
        self, log: EventLog, settings: EmbedSettings | None = None, **options: Any
    ) -> None:
        if len(log.users) < MIN_USERS or len(log.actions) < 2:
            raise InputError(
                f"Telling kinds of users apart takes at least {MIN_USERS} "
                "users and 2 actions, and this log has "
                f"{format_count(len(log.users), 'user')} and "
                f"{format_count(len(log.actions), 'action')}."
            )
        self.log = log.drop_unused_actions()
        self.settings = EmbedSettings(**(vars(settings) if settings else {}) | options)
        self._models: dict[str, Any] = {}

    def features(self, method: str = "pv-dm", progress: Progress = ignore_progress) -> Features:
        """Return the vectors of the training log's users.

        Args:
            method: A representation, such as "pv-dm", "skip-gram" or "freq".
            progress: Called with a fraction and a message. It may raise `Cancelled` to stop.

        Returns:
            One row per element of `log.users`; sparse for "bin" and "freq".
        """
        return self._compute_features(method, None, progress)

    def infer(self, log: EventLog, method: str = "pv-dm") -> Features:
        """Infer vectors for another log's users. Actions unseen in training are ignored.

        Args:
            log: The users' histories.
            method: A representation, such as "pv-dm", "skip-gram" or "freq".

        Returns:
            One row per user of `log`.
        """
        return self._compute_features(method, log.with_actions(self.log.actions), ignore_progress)

    def to_frame(self, method: str = "pv-dm") -> pd.DataFrame:
        """Return the vectors as a table, with counts reduced to at most 64 components.

        Args:
            method: A representation, such as "pv-dm", "skip-gram" or "freq".

        Returns:
            Columns v1, v2 and so on, indexed by user.
        """
        vectors = to_dense(self.features(method))
        return pd.DataFrame(
            vectors, self.log.users.rename("user"), [f"v{k + 1}" for k in range(vectors.shape[1])]
        )

    def _compute_features(self, method: str, log: EventLog | None, progress: Progress) -> Features:
        if method not in METHODS:
            raise InputError(
                f"There is no method {method!r}. The methods are {', '.join(METHODS)}."
            )
        if method not in INSTALLED_METHODS:
            raise InputError(
                f"The method {method!r} needs gensim, which is not installed. Create the conda "
                "environment in environment.yml, or choose another method.",
                "method",
            )
        if method in COUNT_METHODS:
            counts = (log or self.log).counts[:, : len(self.log.actions)]
            return counts.sign() if method == "bin" else counts.log1p()
        model_names = method.split("+")
        blocks = []
        for index, name in enumerate(model_names):
            model = self._get_model(
                name,
                scale_progress(progress, index / len(model_names), (index + 1) / len(model_names)),
            )
            vectors = model.vectors if log is None else model.infer(log)
            # Concatenated blocks are scaled to equal standard deviation.
            blocks.append(
                vectors / (model.vectors.std(axis=0).mean() or 1)
                if len(model_names) > 1
                else vectors
            )
        return np.hstack(blocks)

    def _get_model(self, name: str, progress: Progress) -> Any:
        with _TRAINING_LOCKS.setdefault((id(self), name), threading.Lock()):
            if name not in self._models:
                self._models[name] = _train_model(name, self.log, self.settings, progress)
        return self._models[name]


def _train_model(name: str, log: EventLog, settings: EmbedSettings, progress: Progress) -> Any:
    match name:
        case "pv-dm":
            return ParagraphVectors(log, settings, progress, context_length=settings.window)
        case "pv-dbow":
            return ParagraphVectors(log, settings, progress, context_length=0)
        case "skip-gram":
            return SkipGram(log, settings, progress)
        case _:
            from lshp_core.embeddings.gensim_pvdm import GensimPVDM

            return GensimPVDM(log, settings, progress)


def to_dense(features: Features, size: int = 64) -> Vectors:
    """Return dense vectors, reducing sparse `features` to `size` columns by truncated SVD."""
    if not sparse.issparse(features):
        return features
    if features.shape[1] <= size:
        return np.asarray(features.toarray(), np.float32)
    from sklearn.decomposition import TruncatedSVD

    return np.asarray(TruncatedSVD(size, random_state=0).fit_transform(features), np.float32)
