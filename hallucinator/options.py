"""The words that choose how a model is trained, kept apart so that the command line needs no torch."""

from typing import Literal

RecipeName = Literal["tuned", "paper"]
FitOn = Literal["train", "train+val", "all"]
MetaLearning = Literal["second-order", "first-order", "none"]
HeadKind = Literal["softmax", "svm"]

DEFAULT_TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
