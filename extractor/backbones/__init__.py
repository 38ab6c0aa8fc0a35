"""From pixels and sentences to vectors."""
