"""The makers' file of YuNet, mended so that ONNX Runtime runs it on images of any size."""

from typing import Any

from age_datasets.hub import HubFile

CHECKPOINT = HubFile(
    "opencv/face_detection_yunet",
    "main",
    "49f000ec501fef24739071fc7e68267d32209045b6822c0c72dce1da25726f10",
    "face_detection_yunet_2023mar_int8bq.onnx",
)

# The fields of ONNX's messages that are edited; protobuf keeps all others as they are. The onnx
# package itself would take the light install over its size.
_FIELDS = {
    "Model": {"graph": (7, "Graph")},
    "Graph": {
        "node": (1, "Node"),
        "input": (11, "Value"),
        "output": (12, "Value"),
        "inner": (13, ""),
    },
    "Node": {"input": (1, ""), "attribute": (5, "")},
    "Value": {"type": (2, "Type")},
    "Type": {"tensor": (1, "Tensor")},
    "Tensor": {"shape": (2, "")},
}


def mended_graph() -> bytes:
    model = _model_class().FromString(CHECKPOINT.content("use dlib, with `landmarks=68`"))
    (graph,) = model.graph
    del graph.inner[:]
    for value in (*graph.input, *graph.output):
        del value.type[0].tensor[0].shape[:]
    # ONNX Runtime refuses a block size where there is one block, as in the biases. Only the
    # kernels are reshaped afterwards.
    used = {name for node in graph.node for name in node.input}
    for node in graph.node:
        name = node.input[0].removesuffix(b"_quantized")
        if name != node.input[0] and name + b"_shape" not in used:
            del node.attribute[:]
    return model.SerializeToString()


def _model_class() -> Any:
    from google.protobuf import descriptor_pb2, message_factory

    file = descriptor_pb2.FileDescriptorProto(name="yunet.proto")
    for name, fields in _FIELDS.items():
        add = file.message_type.add(name=name).field.add
        for field, (number, inner) in fields.items():
            kind = {"type": "TYPE_MESSAGE", "type_name": inner} if inner else {"type": "TYPE_BYTES"}
            add(name=field, number=number, label="LABEL_REPEATED", **kind)
    return message_factory.GetMessages([file])["Model"]
