"""Which of a model's fitters serves a request."""

from dataclasses import dataclass, field
from typing import Literal

from hallucinator.core.records import Record
from hallucinator.fitting.fitter import Fitter

Task = Literal["new classes", "base classes"]
"""A classifier of new classes alone, or one that includes the model's base classes."""


@dataclass(frozen=True, eq=False)
class Fitters(Record, tag="Fitters"):
    """`general` takes every kind of evidence that the model knows.

    for_photos: for a task whose classes are known by photos alone, the fitter that did better in validation.
    screen: a fitter whose test for unknown photos is added to `general`'s. A trained test is calibrated on photos
        from the base classes' own domain, and can miss one from outside it.
    for_words: the fitter for descriptions that the backbone reads, if `general` is trained and so cannot use them.
    """

    general: Fitter
    for_photos: dict[Task, Fitter] = field(default_factory=dict)
    screen: Fitter | None = None
    for_words: Fitter | None = None

    def pick(self, *, include_base: bool = False, semantics: bool = False) -> Fitter:
        """`semantics` says whether any class has attributes or a description."""
        task: Task = "base classes" if include_base else "new classes"
        return self.general if semantics else self.for_photos.get(task, self.general)
