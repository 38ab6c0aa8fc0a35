"""Making a cache from vectors that were computed elsewhere."""
