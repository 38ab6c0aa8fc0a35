"""The networks that turn a model's photos and sentences into vectors."""

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from data_cache.cache.contents import Source
from data_cache.common.errors import InputError, MismatchError
from data_cache.common.vectors import Array
from extractor.backbones.spec import BackboneSpec

if TYPE_CHECKING:
    from extractor.backbones.backbone import Backbone
    from extractor.backbones.text import TextEncoder


class Encoders:
    """The backbone and the text model, each loaded when it is first needed."""

    def __init__(self, source: Source, text_model: str | None, device: str, backbone: "Backbone | None" = None) -> None:
        """`text_model` is a name, followed by `@` and the hash of its weights once that is known."""
        self.source, self.text_model = source, text_model
        self._device, self._backbone, self._lock = device, backbone, threading.Lock()
        self._text: TextEncoder | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle says which networks to load, and holds neither them nor the lock."""
        return type(self), (self.source, self.text_model, self._device)

    def load(self) -> None:
        """Load now whatever the model has, so that no later call waits or fails for it."""
        if self.source.backbone is not None:
            self.backbone()
        if self.text_model is not None:
            self.embed_text(["ready"])

    def backbone(self) -> "Backbone":
        """The network that made the model's vectors."""
        if self.source.backbone is None:
            raise InputError(
                "this model was trained on imported vectors and has no backbone; give features, not photos"
            )
        with self._lock:
            if self._backbone is None:
                from extractor.backbones.backbone import Backbone

                self._backbone = Backbone.load(
                    BackboneSpec.from_json(self.source.backbone), self.source.weights, self._device
                )
        return self._backbone

    def embed_photos(self, photos: Any) -> Array:
        """(photos, width), from one photo or any iterable of them."""
        from extractor.photos.sources import photo_list

        return self.backbone().embed(photo_list(photos))

    def embed_text(self, sentences: Sequence[str]) -> Array:
        """(sentences, width)."""
        if self.text_model is None:
            raise InputError(
                "this model was not trained on descriptions; train one with `hallucinate build --descriptions SHEET`"
            )
        with self._lock:
            if self._text is None:
                from extractor.backbones.text import TextEncoder

                name, _, weights_hash = self.text_model.partition("@")
                text = TextEncoder(name)
                if weights_hash and text.fingerprint != self.text_model:
                    raise MismatchError(
                        f"the text model is now {text.fingerprint}, but was {self.text_model}; train again"
                    )
                self._text, self.text_model = text, text.fingerprint
        return self._text.embed(sentences)
