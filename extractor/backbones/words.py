"""Descriptions to vectors in the space of a named backbone's photos, through SigLIP's text network."""

from typing import Any

import numpy as np
import torch
from torch.nn.functional import normalize

from data_cache.cache.contents import OUTPUT, Source
from data_cache.common.errors import InputError, first_line
from data_cache.common.torch_state import own_settings
from data_cache.common.vectors import Array
from extractor.backbones.presets import SIGLIP
from extractor.backbones.text import Remembering

_TEMPLATES = ("{}", "a photo of {}")
_NEUTRAL = "a photo"
_TOKENS = 64  # SigLIP was trained on sentences padded to this length. It reads no more.


class WordEncoder(Remembering):
    """A vector is zero outside the block of SigLIP's output. There it is the difference from a neutral sentence."""

    @own_settings()
    def __init__(self, source: Source) -> None:
        from transformers import AutoTokenizer, SiglipModel

        super().__init__()
        try:
            self._tokenizer: Any = AutoTokenizer.from_pretrained(SIGLIP.hub_name)
            self._network: Any = SiglipModel.from_pretrained(SIGLIP.hub_name).text_model.eval()
        except Exception as error:  # The hub client and its HTTP library each have their own.
            raise InputError(f"SigLIP's text network could not be loaded ({first_line(error)})") from None
        self._block = np.repeat([name == f"siglip {OUTPUT}" for name in source.blocks], list(source.blocks.values()))
        self._neutral = self._mean_of([_NEUTRAL])

    def encode(self, sentence: str) -> Array:
        """The mean over the templates."""
        vector = np.zeros(len(self._block), np.float32)
        vector[self._block] = self._mean_of([each.format(sentence) for each in _TEMPLATES]) - self._neutral
        return vector

    def _mean_of(self, sentences: list[str]) -> Array:
        tokens = self._tokenizer(sentences, padding="max_length", max_length=_TOKENS, truncation=True).input_ids
        return normalize(normalize(self._network(torch.tensor(tokens)).pooler_output).mean(0), dim=0).numpy()
