"""The feature cache: what it holds, how its classes and rows are split, and its HDF5 file."""
