"""The shapes of requests and replies. What the values mean is checked by the library, as for any caller."""

import binascii
import re
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PlainValidator,
    StrictBool,
    StrictFloat,
    WithJsonSchema,
    model_validator,
)

from hallucinator.classifier import Prediction
from hallucinator.evidence import MAX_LABEL_LENGTH
from service.http import limits

_URL_SAFE = bytes.maketrans(b"-_", b"+/")


def _photo(value: object) -> bytes:
    """A multipart file as it is, or base64, with or without a `data:` prefix, line breaks and padding."""
    if isinstance(value, bytes):
        return value
    if isinstance(value, str):
        prefix = re.match(r"\s*data:[^,]{0,100},", value)
        text = value[prefix.end() if prefix else 0 :].encode().translate(_URL_SAFE, b" \t\r\n=")
        try:
            return binascii.a2b_base64(text + b"=" * (-len(text) % 4), strict_mode=True)
        except binascii.Error:
            pass
    raise ValueError("not base64; send the photo's own bytes, since no path or URL is ever opened")


Photo = Annotated[bytes, PlainValidator(_photo), WithJsonSchema({"type": "string", "contentEncoding": "base64"})]
Vector = Annotated[list[StrictFloat], Field(fail_fast=True)]
Vectors = Annotated[Annotated[list[Vector], Field(fail_fast=True)] | Vector, Field(union_mode="left_to_right")]
Cell = StrictFloat | StrictBool | str
Label = Annotated[str, Field(min_length=1, max_length=MAX_LABEL_LENGTH)]
Seed = Annotated[int, Field(ge=0, lt=2**53, description="The same seed gives the same answer.")]


class Strict(BaseModel):
    """A misspelt field is an error, never a silent default."""

    model_config = ConfigDict(extra="forbid")


class Photos(Strict):
    """Photos to embed."""

    images: list[Photo] = Field(min_length=1, max_length=limits.MAX_PHOTOS)


class Samples(Strict):
    """Photos, vectors from the model's backbone, or both; vectors count first."""

    images: list[Photo] | None = Field(default=None, max_length=limits.MAX_PHOTOS)
    features: Vectors | None = None

    def count(self) -> int:
        """How many there are."""
        features = self.features or []
        return len(self.images or []) + (
            len(features) if features and isinstance(features[0], list) else bool(features)
        )


class ClassEvidence(Samples):
    """What is known about a class. All that is given counts."""

    label: Label | None = None
    attributes: dict[str, Cell] | list[Cell] | None = Field(
        default=None, description="Raw values, by name or in sheet order."
    )
    description: str | None = Field(default=None, max_length=limits.MAX_DESCRIPTION)

    @model_validator(mode="after")
    def _few_shots(self) -> Self:
        if self.count() > limits.MAX_SHOTS:
            raise ValueError(f"a class may have at most {limits.MAX_SHOTS} shots")
        return self


class LabelledClass(ClassEvidence):
    """A class and what is known about it. All that is given counts."""

    label: Label


class AugmentRequest(Strict):
    """Classes to hallucinate features for."""

    classes: list[LabelledClass] = Field(min_length=1, max_length=limits.MAX_CLASSES)
    n_synthetic: int = Field(default=300, ge=1, le=limits.MAX_SYNTHETIC)
    seed: Seed = 0


class FitRequest(Strict):
    """Classes to fit a classifier on."""

    classes: list[LabelledClass] = Field(default_factory=list, max_length=limits.MAX_CLASSES)
    include_base: bool = Field(default=False, description="Add the classes that the model was trained on.")
    n_synthetic: int | None = Field(
        default=None, ge=0, le=limits.MAX_SYNTHETIC, description="Default: chosen on validation."
    )
    seed: Seed = 0


class ClassifyRequest(FitRequest):
    """Queries, with either classes to fit on the spot or the name of a stored classifier."""

    classifier: str | None = Field(default=None, max_length=limits.MAX_NAME)
    queries: Samples
    top_k: int = Field(default=5, ge=1, le=2**31)
    false_reject_rate: float = Field(default=0.05, ge=0, lt=1, description="The share of known photos to call unknown.")

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.classifier is not None and (self.classes or self.include_base or self.n_synthetic or self.seed):
            raise ValueError("a stored classifier is already fitted; send it without classes or fit options")
        if self.classifier is None and not (self.classes or self.include_base):
            raise ValueError("give classes, include_base, or the name of a stored classifier")
        if not 0 < self.queries.count() <= limits.MAX_QUERIES:
            raise ValueError(f"queries must hold from 1 to {limits.MAX_QUERIES} images or features")
        return self


class PlotRequest(Strict):
    """Classes, and queries if any, to lay out in a plane."""

    classes: list[LabelledClass] = Field(min_length=1, max_length=50)
    queries: Samples = Samples()


class Error(BaseModel):
    """One line that names the field, class or file at fault."""

    detail: str


class Features(BaseModel):
    """Backbone vectors."""

    features: list[list[float]]


class ClassFeatures(Features):
    """A class's backbone vectors."""

    label: str


class AugmentReply(BaseModel):
    """Hallucinated vectors, in the order of the request's classes."""

    classes: list[ClassFeatures]
    seed: int


class ClassifyReply(BaseModel):
    """One prediction a query."""

    predictions: list[Prediction]


class ClassifierSummary(BaseModel):
    """A stored classifier. `usable` is false under another backbone."""

    name: str
    usable: bool
    labels: list[str]
    classes: list[dict[str, Any]]
    include_base: bool
    n_synthetic: int | None
    seed: int
    fingerprint: str
