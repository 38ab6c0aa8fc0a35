"""A classifier as one ONNX file, from pixels to answers."""
