"""Any traced JAX function as an ONNX graph, so that no network is written twice."""
