"""The HDF5 feature cache, the sheets that describe its classes, and its importers."""
