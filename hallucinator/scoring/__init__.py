"""How good a classifier is on a user's own labelled photos, and which of their labels look wrong."""
