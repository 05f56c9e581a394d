"""ONNX exports: any traced JAX function as a graph, and models that run on one without JAX."""
