"""Sentences to vectors, through sentence-transformers (the `text` extra)."""

import threading
from collections.abc import Sequence

import numpy as np

from data_cache.common.cancelling import stop_if_cancelled
from data_cache.common.errors import InputError, first_line
from data_cache.common.torch_state import own_settings
from data_cache.common.vectors import Array
from extractor.backbones.networks import hash_weights

_REMEMBERED = 10_000


class TextEncoder:
    """Remembers recent sentences, since changing one class of a classifier refits all of them."""

    @own_settings()
    def __init__(self, name: str) -> None:
        try:
            from sentence_transformers import SentenceTransformer
        except ImportError:
            raise InputError("descriptions need feature-hallucinator's `text` extra; install it") from None
        try:
            self._network = SentenceTransformer(name, device="cpu")
        except Exception as error:  # The hub client and its HTTP library each have their own.
            raise InputError(f"text model {name!r} could not be loaded ({first_line(error)})") from None
        self.fingerprint = f"{name}@{hash_weights(self._network.state_dict())}"
        self._known: dict[str, Array] = {}
        self._lock = threading.Lock()  # The tokenizer may not be shared between threads.

    @own_settings()
    def embed(self, sentences: Sequence[str]) -> Array:
        """(sentences, width). Each is embedded alone, so its vector never depends on its neighbours' padding."""
        with self._lock:
            if len(self._known) > _REMEMBERED:
                self._known.clear()
            for sentence in sentences:
                if sentence not in self._known:
                    stop_if_cancelled()
                    self._known[sentence] = self._network.encode(sentence, show_progress_bar=False)
            return np.stack([self._known[sentence] for sentence in sentences])
