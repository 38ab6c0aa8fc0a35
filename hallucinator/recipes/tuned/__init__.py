"""The default recipe: a hallucinated feature is `centre(evidence) + spread(centre, z)` in a fitted space."""
