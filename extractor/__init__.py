"""Bytes to vectors: image decoding, backbones, pretraining, the batch job and text embedding."""
