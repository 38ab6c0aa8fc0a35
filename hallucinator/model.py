"""`Model`: the library's front door, and the one place where photos and sentences meet the generators."""

import io
import numbers
import os
import threading
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from data_cache.cache.contents import Source
from data_cache.common.bundle import read_bundle, write_bundle
from data_cache.common.errors import InputError, MismatchError
from data_cache.common.names import canonical
from data_cache.common.vectors import Array
from data_cache.sheets.attributes import Schema
from extractor.backbones.spec import DEFAULT_BACKBONE, BackboneChoice, BackboneSpec
from hallucinator.classifier import Classifier, FitOptions
from hallucinator.core.records import dump, restore
from hallucinator.evidence import Checked, Evidence
from hallucinator.fitting import building
from hallucinator.fitting.checking import Intake
from hallucinator.fitting.fitter import Fitter, Generators, NoGenerators
from hallucinator.recipes import paper  # noqa: F401  (A stored model may hold either recipe's parts.)
from hallucinator.recipes.tuned.recipe import Tuned

if TYPE_CHECKING:
    from extractor.backbones.backbone import Backbone
    from extractor.backbones.text import TextEncoder
    from extractor.photos.decoding import Photo


class Encoders:
    """The backbone and the text model, each loaded when it is first needed."""

    def __init__(self, source: Source, text_model: str | None, device: str, backbone: "Backbone | None" = None) -> None:
        """`text_model` is a name, followed by `@` and the hash of its weights once that is known."""
        self.source, self.text_model = source, text_model
        self._device, self._backbone, self._lock = device, backbone, threading.Lock()
        self._text: TextEncoder | None = None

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

    def embed_text(self, sentences: Sequence[str]) -> Array:
        """(sentences, width)."""
        if self.text_model is None:
            raise InputError("this model was not trained on descriptions; train it on a cache made with --descriptions")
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


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Trained generators with their backbone. Safe to share between threads.

    `card` records how it was trained, with the validation scores.
    """

    fitter: Fitter
    encoders: Encoders
    schema: Schema | None = None
    card: dict[str, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"<Model of {len(self.base_classes)} base classes on {self.fingerprint}>"

    @classmethod
    def load(cls, path: str | os.PathLike[str], device: str = "auto") -> Self:
        """Read a folder from `hallucinate train` or `build`. `device` is the backbone's."""
        manifest, arrays = read_bundle(Path(path), "model")
        weights = {name.removeprefix("backbone."): a for name, a in arrays.items() if name.startswith("backbone.")}
        encoders = Encoders(Source(**manifest["source"], weights=weights), manifest["text_model"], device)
        schema = Schema(**manifest["schema"]) if manifest["schema"] else None
        return cls(restore(manifest["fitter"], arrays), encoders, schema, manifest["card"])

    @classmethod
    def pretrained(
        cls, backbone: str = DEFAULT_BACKBONE, *, bit_depth: int | None = None, device: str = "auto"
    ) -> Self:
        """A backbone alone. It fits classifiers from photos or vectors at once, and hallucinates nothing."""
        from extractor.backbones.backbone import Backbone

        loaded = Backbone.choose(BackboneChoice(backbone, bit_depth=bit_depth), device)
        return cls(Fitter(NoGenerators.create(loaded.spec.width)), Encoders(loaded.source, None, device, loaded))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a folder that needs nothing beside it, replacing any model there in one step."""
        source = self.encoders.source
        arrays = {f"backbone.{name}": weight for name, weight in source.weights.items()}
        manifest = {
            "summary": self.summary(),
            "card": self.card,
            "source": {"fingerprint": source.fingerprint, "width": source.width, "backbone": source.backbone},
            "text_model": self.encoders.text_model,
            "schema": asdict(self.schema) if self.schema else None,
            "fitter": dump(self.fitter, "fitter", arrays),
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
        return list(self.fitter.base.names) if self.fitter.base else []

    @property
    def intake(self) -> Intake:
        """How this model reads evidence."""
        return Intake(self.fitter, self.width, self.schema, self.embed, self.encoders.embed_text)

    def summary(self) -> dict[str, Any]:
        """What `GET /model` and `hallucinate inspect` show."""
        columns, source = self.schema.columns if self.schema else {}, self.encoders.source
        takes = {
            "images": source.backbone,
            "features": True,
            "attributes": columns,
            "description": self.encoders.text_model,
        }
        return {
            "fingerprint": self.fingerprint,
            "backbone": source.backbone["name"] if source.backbone else None,
            "width": self.width,
            "trained": self.fitter.base is not None,
            "accepts": [kind for kind, taken in takes.items() if taken],
            "base_classes": self.base_classes,
            "attribute_names": list(columns),
            "attribute_categories": {name: categories for name, categories in columns.items() if categories},
            "n_synthetic": self.fitter.generators.head.n_synthetic,
            **{key: self.card[key] for key in ("recipe", "fit_on", "validation") if key in self.card},
        }

    def embed(self, images: "Iterable[Photo] | Photo") -> Array:
        """(images, width), from paths, encoded bytes or PIL images."""
        single = isinstance(images, str | bytes | io.IOBase) or not isinstance(images, Iterable)
        photos: Any = [images] if single else images
        return self.encoders.backbone().embed(list(photos))

    def fit(
        self,
        evidence: Mapping[str, Evidence],
        include_base: bool = False,
        n_synthetic: int | None = None,
        seed: int = 0,
    ) -> Classifier:
        """A classifier of these classes, on `n_synthetic` hallucinations each; None is the validated count."""
        n_synthetic = None if n_synthetic is None else _whole("n_synthetic", n_synthetic)
        return self._fit(self.intake.check(evidence), FitOptions(bool(include_base), n_synthetic, _whole("seed", seed)))

    def update(
        self, classifier: Classifier, add: Mapping[str, Evidence] | None = None, remove: Iterable[str] = ()
    ) -> Classifier:
        """A new classifier, refitted from the old one's evidence. A label that is added again is replaced."""
        self.require_same_backbone(classifier.fingerprint, "the classifier")
        added = self.intake.check(add or {})
        removed = [remove] if isinstance(remove, str) else list(remove)
        evidence, options = building.carry_over(classifier, self.fitter, list(added), removed)
        spellings = {canonical(label): label for label in evidence}
        evidence |= {spellings.get(canonical(label), label): each for label, each in added.items()}
        return self._fit(evidence, options)

    def augment(self, evidence: Mapping[str, Evidence], n_synthetic: int = 300, seed: int = 0) -> dict[str, Array]:
        """(n_synthetic, width) backbone vectors for each class, to train any classifier on."""
        base = self.intake.require_generators("hallucinating features")
        if not evidence or _whole("n_synthetic", n_synthetic) < 1:
            raise InputError("give at least one class, and an n_synthetic of at least 1")
        checked = self.intake.check(evidence)
        support = self.intake.support(checked)
        return building.backbone_features(
            self._unwhitened, checked, support, base.length, int(n_synthetic), _whole("seed", seed)
        )

    def require_same_backbone(self, fingerprint: str, what: str) -> None:
        """Refuse a cache or classifier whose vectors are not this model's."""
        self.encoders.source.require(fingerprint, ours="the model", theirs=what)

    @cached_property
    def _unwhitened(self) -> Generators:
        generators = self.fitter.generators
        return generators.unwhitened() if isinstance(generators, Tuned) else generators

    def _fit(self, evidence: dict[str, Checked], options: FitOptions) -> Classifier:
        if options.include_base or options.n_synthetic:
            self.intake.require_generators("include_base" if options.include_base else "n_synthetic")
        support = self.intake.support(evidence)
        return building.build_classifier(self.fitter, evidence, support, options, self.encoders.source.fingerprint)


def _whole(name: str, value: int) -> int:
    if not isinstance(value, numbers.Integral) or not 0 <= value < 2**63:
        raise InputError(f"{name} must be a whole number, at least 0")
    return int(value)
