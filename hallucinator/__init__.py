"""Add a class to an image classifier from a few photos, an attribute row or a sentence."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from data_cache.common.errors import InputError
from hallucinator.commands import build, evaluate, extract, train

if TYPE_CHECKING:
    from hallucinator.classifier import Classifier
    from hallucinator.estimator import FewShotClassifier
    from hallucinator.evidence import Evidence
    from hallucinator.model import Model

__all__ = [
    "Classifier",
    "Evidence",
    "FewShotClassifier",
    "InputError",
    "Model",
    "build",
    "evaluate",
    "extract",
    "train",
]


def __getattr__(name: str) -> Any:
    """Import the classes on first use, so that the command line starts without torch."""
    if name in __all__:
        module = "estimator" if name == "FewShotClassifier" else name.lower()
        return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
