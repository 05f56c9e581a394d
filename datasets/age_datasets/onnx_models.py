"""Running ONNX files."""

from typing import Any

from age_datasets.threads import cores


def open_session(graph: bytes, threads: int | None = None) -> Any:
    """Threads may share it. With `threads=1`, each call works in its caller's thread alone."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # it raises whatever it logs
    options.intra_op_num_threads = threads or cores()
    options.add_session_config_entry("session.disable_quant_qdq", "1")  # unpacks weights once
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
