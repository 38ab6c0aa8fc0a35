"""Improving any recipe's classifier with a heap: unlabelled photos, most of which are of its classes."""
