"""Scores on test classes, always beside simple baselines on the same episodes."""
