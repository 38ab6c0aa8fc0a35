"""Add a class to an image classifier from a few photos, an attribute row or a sentence."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from data_cache.common.errors import InputError
from hallucinator.commands import build, evaluate, extract, score, train

if TYPE_CHECKING:
    from hallucinator.classifier import Classifier
    from hallucinator.estimator import FewShotClassifier
    from hallucinator.evidence import Evidence, Example
    from hallucinator.model import Model

__all__ = [
    "Classifier",
    "Evidence",
    "Example",
    "FewShotClassifier",
    "InputError",
    "Model",
    "build",
    "evaluate",
    "extract",
    "score",
    "train",
]
_HOMES = {"Example": "evidence", "FewShotClassifier": "estimator"}  # The others are in the module of their name.


def __getattr__(name: str) -> Any:
    """Import the classes on first use, so that the command line starts without torch."""
    if name in __all__:
        return getattr(import_module(f"{__name__}.{_HOMES.get(name, name.lower())}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
