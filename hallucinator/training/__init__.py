"""What runs once, offline: from a cache to a model."""
