"""The HTTP service, its store of classifiers, and its page."""
