"""`Model`: the library's front door, where photos and sentences become vectors and vectors become classifiers."""

import hashlib
import json
import numbers
import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from data_cache.cache.contents import Source
from data_cache.common.bundle import read_bundle, write_bundle
from data_cache.common.errors import InputError
from data_cache.common.torch_state import own_settings
from data_cache.common.vectors import Array
from data_cache.sheets.attributes import Schema
from extractor.backbones.spec import BackboneChoice
from hallucinator.classifier import Classifier, FitOptions, Origin
from hallucinator.core.records import dump, restore
from hallucinator.encoders import Encoders
from hallucinator.evidence import Checked, Evidence
from hallucinator.fitting import updating
from hallucinator.fitting.building import Builder
from hallucinator.fitting.fitter import Fitter
from hallucinator.fitting.fitters import Fitters
from hallucinator.fitting.reading import EvidenceReader
from hallucinator.recipes import training  # noqa: F401  (It imports every recipe that a stored model may hold.)
from hallucinator.recipes.untrained.recipe import Untrained

if TYPE_CHECKING:
    from extractor.photos.sources import Photo


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """A backbone, and whatever training has added to it. It is safe to share between threads.

    `card` records how it was trained, with the validation scores. `name` is that of the folder it was loaded from.
    """

    fitters: Fitters
    encoders: Encoders
    schema: Schema | None = None
    card: dict[str, Any] = field(default_factory=dict)
    name: str | None = None

    def __repr__(self) -> str:
        recipe, accepts = self.fitters.general.recipe.name, ", ".join(self.summary()["accepts"])
        return f"<Model on {self.fingerprint}: {recipe}, {len(self.base_classes)} base classes; takes {accepts}>"

    @classmethod
    @own_settings()
    def load(cls, path: str | os.PathLike[str], device: str = "auto") -> Self:
        """Read a folder from `hallucinate train` or `build`. `device` is the backbone's."""
        manifest, arrays = read_bundle(Path(path), "model")
        weights = {name.removeprefix("backbone."): a for name, a in arrays.items() if name.startswith("backbone.")}
        source = Source(**manifest["source"], weights=weights)
        schema = Schema(**manifest["schema"]) if manifest["schema"] else None
        if manifest["version"] > 1:
            fitters = restore(manifest["fitters"], arrays)
        elif manifest["summary"]["trained"]:
            fitters = Fitters(restore(manifest["fitter"], arrays))
        else:
            fitters = Fitters(Fitter(Untrained.of(source)))
        encoders = Encoders(source, manifest["text_model"], device)
        return cls(fitters, encoders, schema, manifest["card"], Path(path).resolve().name)

    @classmethod
    @own_settings()
    def pretrained(
        cls,
        backbone: str | os.PathLike[str] | Classifier | None = None,
        *,
        bit_depth: int | None = None,
        device: str = "auto",
    ) -> Self:
        """A model that needs no training.

        `backbone` is "fast", "balanced" (the default), "best", a timm model's name or a folder from `pretrain`.
        Give a classifier instead to get the backbone that it was made with.
        """
        if isinstance(backbone, Classifier):
            return cls.of_choice(BackboneChoice.of_fingerprint(backbone.fingerprint), device)
        return cls.of_choice(
            BackboneChoice(None if backbone is None else os.fspath(backbone), bit_depth=bit_depth), device
        )

    @classmethod
    @own_settings()
    def of_choice(cls, choice: BackboneChoice, device: str = "auto") -> Self:
        """`pretrained`, with full control of how photos are prepared."""
        from extractor.backbones.backbone import Backbone

        loaded = Backbone.choose(choice, device)
        return cls(Fitters(Fitter(Untrained.of(loaded.source))), Encoders(loaded.source, None, device, loaded))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a folder that needs nothing beside it, replacing any model there in one step."""
        source = self.encoders.source
        arrays = {f"backbone.{name}": weight for name, weight in source.weights.items()}
        manifest = {
            "summary": self.summary(),
            "job": self.card.get("job"),
            "card": self.card,
            "source": {"fingerprint": source.fingerprint, "width": source.width, "backbone": source.backbone},
            "text_model": self.encoders.text_model,
            "schema": asdict(self.schema) if self.schema else None,
            "fitters": dump(self.fitters, "fitters", arrays),
        }
        write_bundle(Path(path), "model", manifest, arrays)

    @property
    def fingerprint(self) -> str:
        """Names the backbone's weights and preprocessing, and the text model if there is one."""
        return "+".join(filter(None, (self.encoders.source.fingerprint, self.encoders.text_model)))

    @property
    def width(self) -> int:
        """The length of a backbone vector."""
        return self.encoders.source.width

    @property
    def base_classes(self) -> list[str]:
        """The classes that `include_base` adds."""
        base = self.fitters.general.base
        return list(base.names) if base else []

    @cached_property
    def origin(self) -> Origin:
        """This model as its classifiers record it. The id changes with anything that it has learnt."""
        arrays: dict[str, Array] = {}
        digest = hashlib.sha256(json.dumps(dump(self.fitters, "", arrays)).encode())
        for array in arrays.values():
            digest.update(array.tobytes())
        return Origin(bool(self.base_classes), digest.hexdigest()[:12], self.name, tuple(self.base_classes))

    @cached_property
    def builder(self) -> Builder:
        """What turns evidence into classifiers and features for this model."""
        return Builder(
            self.fitters,
            EvidenceReader(self.width, self.schema, self.embed, self.encoders.embed_text, self.encoders.list_photos),
        )

    def summary(self) -> dict[str, Any]:
        """What `GET /model` and `hallucinate inspect` show."""
        columns, source = self.schema.columns if self.schema else {}, self.encoders.source
        takes = {
            "images": source.backbone,
            "features": True,
            "attributes": columns,
            "description": self.encoders.text_model or self.encoders.reads_words,
        }
        return {
            "id": self.origin.id,
            "fingerprint": self.fingerprint,
            "backbone": source.backbone["name"] if source.backbone else None,
            "width": self.width,
            "trained": self.origin.trained,
            "accepts": [kind for kind, taken in takes.items() if taken],
            "base_classes": self.base_classes,
            "attribute_names": list(columns),
            "attribute_categories": {name: categories for name, categories in columns.items() if categories},
            "n_synthetic": self.fitters.general.recipe.n_synthetic,
            "recipe": self.fitters.general.recipe.name,
            **{key: self.card[key] for key in ("fit_on", "validation", "comparison", "verdict") if key in self.card},
        }

    def embed(self, images: "Iterable[Photo] | Photo") -> Array:
        """(images, width), from paths, encoded bytes, PIL images or uint8 arrays. One photo counts as a list of one."""
        return self.encoders.embed_photos(images)

    @own_settings()
    def fit(
        self,
        evidence: Mapping[str, Evidence],
        include_base: bool = False,
        n_synthetic: int | None = None,
        seed: int = 0,
        *,
        unlabelled: Any = None,
    ) -> Classifier:
        """A classifier of these classes. Trained generators add `n_synthetic` features to each, or their own count.

        `unlabelled` is a heap of unsorted photos or vectors to learn from as well.
        """
        n_synthetic = None if n_synthetic is None else _whole("n_synthetic", n_synthetic)
        options = FitOptions(bool(include_base), n_synthetic, _whole("seed", seed))
        return self._fit(self.builder.reader.check(evidence), self.builder.reader.heap(unlabelled), options)

    @own_settings()
    def update(
        self,
        classifier: Classifier,
        add: Mapping[str, Evidence] | None = None,
        remove: Iterable[str] = (),
        *,
        unlabelled: Any = None,
    ) -> Classifier:
        """A new classifier, refitted from the old one's evidence. `add` replaces the evidence of a label.

        `unlabelled` replaces the heap, and an empty list removes it.
        """
        self.require_able_to_update(classifier)
        added = self.builder.reader.check(add or {})
        removed = [remove] if isinstance(remove, str) else list(remove or ())
        evidence, options = updating.carry_over(classifier, self.fitters.general.base, added, removed)
        heap = classifier.unlabelled if unlabelled is None else self.builder.reader.heap(unlabelled)
        return self._fit(evidence | added, heap, options)

    @own_settings()
    def augment(self, evidence: Mapping[str, Evidence], n_synthetic: int = 300, seed: int = 0) -> dict[str, Array]:
        """(n_synthetic, width) backbone vectors for each class, to train any classifier on."""
        if not evidence or _whole("n_synthetic", n_synthetic) < 1:
            raise InputError("give at least one class, and an n_synthetic of at least 1")
        features = self.builder.features(self.builder.reader.check(evidence), int(n_synthetic), _whole("seed", seed))
        return dict(zip(evidence, features.values(), strict=True))

    def require_able_to_update(self, classifier: Classifier) -> None:
        """Refuse a classifier that would lose its training or its evidence if this model refitted it."""
        self.require_same_backbone(classifier.fingerprint, "the classifier")
        updating.require_suitable_model(classifier, self.origin, self.builder.reader)

    def require_same_backbone(self, fingerprint: str, what: str) -> None:
        """Refuse a cache or classifier whose vectors are not this model's."""
        self.encoders.source.require(fingerprint, ours="the model", theirs=what)

    def _fit(self, evidence: dict[str, Checked], heap: Array, options: FitOptions) -> Classifier:
        return self.builder.classifier(evidence, heap, options, self.encoders.source.fingerprint, self.origin)


def _whole(name: str, value: int) -> int:
    if not isinstance(value, numbers.Integral) or not 0 <= value < 2**63:
        raise InputError(f"{name} must be a whole number, at least 0")
    return int(value)
