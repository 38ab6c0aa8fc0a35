"""The path on a CPU: a network becomes an ONNX graph once, is kept on disk, and runs on ONNX Runtime."""
