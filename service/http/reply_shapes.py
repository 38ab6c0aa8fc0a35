"""The shapes of replies, for the API's reference."""

from typing import Any

from pydantic import BaseModel

from hallucinator.classifier import Prediction


class Error(BaseModel):
    """One line that names the field, class or file at fault."""

    detail: str


class Features(BaseModel):
    """Backbone vectors."""

    features: list[list[float]]


class EmbedReply(Features):
    """One vector a photo. `thumbnails`, if they were asked for, are JPEGs as `data:` URLs."""

    thumbnails: list[str] = []


class ClassFeatures(Features):
    """A class's backbone vectors."""

    label: str


class AugmentReply(BaseModel):
    """Hallucinated vectors, in the order of the request's classes."""

    classes: list[ClassFeatures]
    seed: int


class ClassifyReply(BaseModel):
    """One prediction a query. `to_label`, if it was asked for, has queries' numbers, the best first."""

    predictions: list[Prediction]
    to_label: list[int] = []


class StoredExample(BaseModel):
    """A shot of a stored classifier. `thumbnail` is a JPEG as a `data:` URL."""

    id: str
    label: str
    name: str | None
    thumbnail: str | None


class ExamplesReply(BaseModel):
    """Every shot, class by class."""

    examples: list[StoredExample]


class ClassifierSummary(BaseModel):
    """A stored classifier. `usable` is false under another backbone. `revision` is its `ETag`, unquoted.

    `stale` is true if `model`, which fitted it, is not the loaded one. Both are null for format version 1.
    """

    name: str
    revision: str
    usable: bool
    stale: bool | None
    model: dict[str, Any] | None
    labels: list[str]
    classes: list[dict[str, Any]]
    unlabelled: int = 0
    include_base: bool
    n_synthetic: int | None
    seed: int
    frequencies: dict[str, float] | None = None
    thumbnails: bool = True
    fingerprint: str
