"""Training a ResNet18 on the base classes alone."""
