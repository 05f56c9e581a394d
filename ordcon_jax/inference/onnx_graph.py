"""A model as an ONNX graph, built node by node from the same plans as the Flax modules."""

import dataclasses
import json
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from age_datasets.faces import MAX_AGE
from ordcon_jax.inference.intervals import Intervals
from ordcon_jax.inference.model import Model
from ordcon_jax.models.heads import Readout
from ordcon_jax.trunks.layers.normalisation import EPSILON
from ordcon_jax.trunks.pixels import IMAGENET_MEAN, IMAGENET_STD, resampling_matrix
from ordcon_jax.trunks.resnet import LAYOUTS, Layer, block_plans, stem_plan

_OPSET, _IR_VERSION = 17, 8


class _Graph:
    """`graph("Add", a, b)` adds a node and names its output. Arrays become constants."""

    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def __call__(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = output or f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, value: Any) -> str:
        array = np.asarray(value)
        array = array.astype(np.int64 if array.dtype.kind == "i" else np.float32)
        self.constants.append(numpy_helper.from_array(array, f"constant_{len(self.constants)}"))
        return self.constants[-1].name

    def dense(self, x: str, params: dict[str, Any]) -> str:
        return self("Add", self("MatMul", x, params["kernel"]), params["bias"])

    def unit(self, x: str) -> str:
        return self("Div", x, self("Max", self("ReduceL2", x, axes=[1]), 1e-12))


def build_onnx(model: Model) -> onnx.ModelProto:
    plan, graph = model.architecture, _Graph()
    if plan.takes_images:
        shape: list[str | int] = ["batch", model.framing.size, model.framing.size, 3]
        source = helper.make_tensor_value_info("images", onnx.TensorProto.UINT8, shape)
        pooled = _mirrored_resnet(graph, source.name, model)
    else:
        shape = ["batch", plan.input_size]
        source = helper.make_tensor_value_info("embeddings", onnx.TensorProto.FLOAT, shape)
        pooled = _adapter(graph, source.name, model)

    params = model.variables["params"]
    if model.readout and model.intervals:
        features = graph.dense(pooled, params["age"])
        age = _readout(graph, features, model.readout)
        outputs = {"age": age, **_interval(graph, age, model.intervals), "embedding": features}
    else:
        outputs = {"embedding": graph.unit(graph.dense(pooled, params["identity"]))}
    declared = [
        helper.make_tensor_value_info(
            graph("Identity", value, output=name),
            onnx.TensorProto.FLOAT,
            ["batch", plan.identity_width or plan.age_width] if name == "embedding" else ["batch"],
        )
        for name, value in outputs.items()
    ]
    proto = helper.make_model(
        helper.make_graph(graph.nodes, "ordcon", [source], declared, graph.constants),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="ordcon-jax",
    )
    preprocessing = dataclasses.asdict(model.framing) | {"backbone": plan.backbone}
    helper.set_model_props(proto, {"preprocessing": json.dumps(preprocessing)})
    onnx.checker.check_model(proto)
    return proto


def _mirrored_resnet(graph: _Graph, images: str, model: Model) -> str:
    x = graph("Div", graph("Cast", images, to=onnx.TensorProto.FLOAT), 255.0)
    x = graph("Div", graph("Sub", x, IMAGENET_MEAN), IMAGENET_STD)
    matrix = np.asarray(resampling_matrix(model.framing.size, model.architecture.input_size))
    x = graph("MatMul", matrix, graph("Transpose", x, perm=[0, 3, 1, 2]))
    x = graph("Concat", graph("MatMul", x, matrix.T), graph("MatMul", x, matrix[::-1].T), axis=0)

    def conv_norm(x: str, layer: Layer, *path: str) -> str:
        params, stats = model.variables["params"]["trunk"], model.variables["batch_stats"]["trunk"]
        for name in path:
            params, stats = params[name], stats[name]
        kernel = params["kernel"].transpose(3, 2, 0, 1)
        x = graph("Conv", x, kernel, strides=[layer.stride] * 2, pads=[layer.size // 2] * 4)
        norm = params["norm"] | stats["norm"]
        terms = (norm[name] for name in ("scale", "bias", "mean", "var"))
        return graph("BatchNormalization", x, *terms, epsilon=EPSILON)

    layout = LAYOUTS[model.architecture.backbone]
    x = graph("Relu", conv_norm(x, stem_plan(layout), "stem"))
    x = graph("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for block in block_plans(layout):
        y = x
        for number, layer in enumerate(block.layers, start=1):
            y = conv_norm(graph("Relu", y) if number > 1 else y, layer, block.name, f"conv{number}")
        x = conv_norm(x, block.shortcut, block.name, "shortcut") if block.shortcut else x
        x = graph("Relu", graph("Add", x, y))
    width = block_plans(layout)[-1].layers[-1].outputs
    both = graph("Reshape", graph("GlobalAveragePool", x), [2, -1, width])
    return graph("ReduceMean", both, axes=[0], keepdims=0)


def _adapter(graph: _Graph, embeddings: str, model: Model) -> str:
    params = model.variables["params"]["trunk"]
    constants = model.variables["constants"]["trunk"]["standardise"]
    x = graph("Div", graph("Sub", embeddings, constants["centre"]), constants["scale"])
    y = graph("Add", x, graph.dense(x, params["linear"]))
    if "hidden" not in params:
        return y
    hidden = graph("Relu", graph.dense(x, params["hidden"]))
    return graph("Add", y, graph.dense(hidden, params["output"]))


def _readout(graph: _Graph, features: str, readout: Readout) -> str:
    ages = np.asarray(readout.ages)
    x = graph("Sub", features, readout.centre)
    x = graph.unit(x) if readout.kind == "prototypes" else x
    scores = graph.dense(x, {"kernel": readout.kernel, "bias": readout.bias})
    if readout.kind == "linear":
        years = graph("Clip", scores, ages[0], ages[-1])
    elif readout.kind == "ranks":
        above = graph("Cast", graph("Greater", scores, 0.0), to=onnx.TensorProto.FLOAT)
        years = graph.dense(above, {"kernel": np.diff(ages)[:, None], "bias": ages[0]})
    else:
        years = graph("MatMul", graph("Softmax", scores, axis=1), ages[:, None])
    return graph("Reshape", years, [-1])


def _interval(graph: _Graph, age: str, intervals: Intervals) -> dict[str, str]:
    scale = graph("Pow", graph("Add", age, 1.0), float(intervals.power))
    margin = graph("Mul", scale, float(intervals.factor))
    return {
        name: graph("Clip", graph(operator, age, margin), 0.0, float(MAX_AGE))
        for name, operator in (("low", "Sub"), ("high", "Add"))
    }
