"""gensim's PV-DM, whose context lies on both sides of the predicted action."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from gensim.models import Doc2Vec, doc2vec_inner
from gensim.models.callbacks import CallbackAny2Vec
from gensim.models.doc2vec import TaggedDocument

from lshp_core.embeddings.negative_sampling import LEARNING_RATE, Vectors
from lshp_core.embeddings.sequences import build_sequences
from lshp_core.embeddings.settings import EmbedSettings
from lshp_core.events.event_log import EventLog
from lshp_core.runtime.progress import Progress

_MAX_DOCUMENT_LENGTH = 10_000  # gensim silently truncates a longer document
_TRAINING_EVENTS = 2e6


def iter_documents(log: EventLog, action_count: int, seed: int) -> Iterator[TaggedDocument]:
    """Yield each user's actions, in chunks that gensim does not truncate, tagged by user index."""
    offsets, actions = build_sequences(log, action_count, seed)
    words = np.arange(action_count).astype(str).astype(object)[actions].tolist()
    for user in np.random.default_rng(seed).permutation(len(log.users)).tolist():
        for start in range(offsets[user], offsets[user + 1], _MAX_DOCUMENT_LENGTH):
            stop = min(start + _MAX_DOCUMENT_LENGTH, offsets[user + 1])
            yield TaggedDocument(words[start:stop], [user])


def to_gensim_options(settings: EmbedSettings) -> dict[str, Any]:
    """Translate `settings`, whose size and epochs must be set, to gensim's keywords."""
    return {
        "vector_size": settings.size,
        "window": settings.window,
        "negative": settings.negatives,
        "epochs": settings.epochs,
        "workers": settings.threads,
        "seed": settings.seed,
        "alpha": LEARNING_RATE,
        "min_count": 1,
        "sample": 0,  # the default discards most events of a log with few actions
    }


class _ProgressCallback(CallbackAny2Vec):
    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self.epoch = 0

    def on_epoch_begin(self, model: Any) -> None:
        self.progress(self.epoch / model.epochs, "Learning vectors with gensim")
        self.epoch += 1


class GensimPVDM:
    def __init__(self, log: EventLog, settings: EmbedSettings, progress: Progress) -> None:
        self.action_count = len(log.actions)
        self.model = Doc2Vec(
            list(iter_documents(log, self.action_count, settings.seed)),
            dm=1,
            dm_concat=1,
            callbacks=[_ProgressCallback(progress)],
            **to_gensim_options(settings.suited_to(len(log), self.action_count, _TRAINING_EVENTS)),
        )
        self.vectors = self.model.dv.vectors

    def infer(self, log: EventLog) -> Vectors:
        """Equivalent to gensim's `infer_vector`, whose initial vector depends on PYTHONHASHSEED."""
        model = self.model
        model.random = np.random.RandomState(model.seed)
        vectors = np.zeros((len(log.users), model.vector_size), np.float32)
        for words, tags in iter_documents(log, self.action_count, model.seed):
            for learning_rate in np.linspace(model.alpha, model.min_alpha, model.epochs):
                doc2vec_inner.train_document_dm_concat(
                    model,
                    words,
                    tags,
                    learning_rate,
                    doctag_vectors=vectors,
                    learn_words=False,
                    learn_hidden=False,
                    doctags_lockf=np.ones(1, np.float32),
                )
        return vectors
