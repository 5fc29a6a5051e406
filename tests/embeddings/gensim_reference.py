"""gensim's Skip-gram and PV-DBOW, at the settings that LSHP's own implementations use."""

from types import SimpleNamespace

from gensim.models import Doc2Vec, Word2Vec

from lshp_core import UserVectors
from lshp_core.embeddings import skip_gram
from lshp_core.embeddings.gensim_pvdm import iter_documents, to_gensim_options


class GensimVectors(UserVectors):
    """The documents are built on construction, so that `features` spends its time in gensim."""

    def __init__(self, log, settings=None, **options):
        super().__init__(log, settings, **options)
        self.documents = list(iter_documents(self.log, len(self.log.actions), self.settings.seed))
        self.trainers = {"skip-gram": self.train_skip_gram, "pv-dbow": self.train_dbow}

    def _get_model(self, name, progress):
        if name in self.trainers and name not in self._models:
            self._models[name] = SimpleNamespace(vectors=self.trainers[name]())
        return super()._get_model("pv-dm-gensim" if name == "pv-dm" else name, progress)

    def train_skip_gram(self):
        action_count = len(self.log.actions)
        settings = self.settings.suited_to(len(self.log), action_count, skip_gram.TRAINING_EVENTS)
        sentences = [document.words for document in self.documents]
        word_vectors = Word2Vec(sentences, sg=1, **to_gensim_options(settings)).wv
        action_vectors = word_vectors[[str(code) for code in range(action_count)]]
        return skip_gram.average_action_vectors(self.log, action_vectors)

    def train_dbow(self):
        settings = self.settings.suited_to(len(self.log), len(self.log.actions))
        return Doc2Vec(self.documents, dm=0, **to_gensim_options(settings)).dv.vectors
