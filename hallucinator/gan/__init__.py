"""The losses and training loops of the two papers, AFHN and ZSML."""
