"""Sentences to vectors, through sentence-transformers (the `text` extra)."""

import threading
from collections.abc import Sequence

import numpy as np

from data_cache.common.cancelling import stop_if_cancelled
from data_cache.common.errors import InputError, first_line
from data_cache.common.torch_state import own_settings
from data_cache.common.vectors import Array
from extractor.backbones.networks import hash_weights

_REMEMBERED = 4000


class Remembering:
    """An encoder that remembers recent sentences, since changing one class of a classifier refits all of them."""

    def __init__(self) -> None:
        self._known: dict[str, Array] = {}
        self._lock = threading.Lock()  # A tokenizer may not be shared between threads.

    def encode(self, sentence: str) -> Array:
        """One sentence's vector."""
        raise NotImplementedError

    @own_settings()
    def embed(self, sentences: Sequence[str]) -> Array:
        """(sentences, width). Each is embedded alone, so its vector never depends on its neighbours' padding."""
        with self._lock:
            if len(self._known) > _REMEMBERED:
                self._known.clear()
            for sentence in sentences:
                if sentence not in self._known:
                    stop_if_cancelled()
                    self._known[sentence] = self.encode(sentence)
            return np.stack([self._known[sentence] for sentence in sentences])


class TextEncoder(Remembering):
    """A text model that generators are trained on."""

    @own_settings()
    def __init__(self, name: str) -> None:
        super().__init__()
        try:
            from sentence_transformers import SentenceTransformer
        except ImportError:
            raise InputError("training on descriptions needs feature-hallucinator's `text` extra; install it") from None
        try:
            self._network = SentenceTransformer(name, device="cpu")
        except Exception as error:  # The hub client and its HTTP library each have their own.
            raise InputError(f"text model {name!r} could not be loaded ({first_line(error)})") from None
        self.fingerprint = f"{name}@{hash_weights(self._network.state_dict())}"

    def encode(self, sentence: str) -> Array:
        """The model's own sentence vector."""
        return np.asarray(self._network.encode(sentence, show_progress_bar=False))
