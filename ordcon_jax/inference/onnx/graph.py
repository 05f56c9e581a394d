"""Walking a jaxpr. Whatever does not depend on the input is computed here, and becomes a constant.

jax2onnx needs an older Orbax than we do, and has dropped a pool's padding without a word.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
import onnx
from jax.extend import core
from onnx import helper, numpy_helper

from ordcon_jax.inference.onnx.operators import OPERATORS, Value, fused, unsupported
from ordcon_jax.trunks.layers.fused import FUSED

_OPSET, _IR_VERSION = 18, 8
_CALLS = ("jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "remat2", "checkpoint")


def to_onnx(
    function: Callable[[Any], dict[str, Any]],
    name: str,
    source: jax.ShapeDtypeStruct,
) -> onnx.ModelProto:
    """`source` is the input, whose first dimension is symbolic."""
    traced, outputs = jax.make_jaxpr(function, return_shape=True)(source)
    graph = Graph(name, source.shape[0])
    for key, value in zip(sorted(outputs), graph.call(traced, [name]), strict=True):
        graph("Identity", value, output=key)
    order = sorted(outputs, key=lambda key: (key == "embedding", key == "high", key == "low"))
    proto = helper.make_model(
        helper.make_graph(
            graph.nodes,
            "ordcon",
            [_declared(name, source)],
            [_declared(key, outputs[key]) for key in order],
            graph.constants,
        ),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="ordcon-jax",
    )
    onnx.checker.check_model(proto)
    return proto


class Graph:
    """`graph("Add", a, b)` adds a node and names its output. Arrays become constants."""

    def __init__(self, source: str, batch: Any) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._source, self._batch = source, batch

    def __call__(self, operator: str, *inputs: Any, output: str = "", **attributes: Any) -> str:
        names = [value if isinstance(value, str) else self._constant(value) for value in inputs]
        output = output or f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def sizes(self, sizes: Sequence[Any]) -> Value:
        """A vector of sizes, some of which may be multiples of the batch."""
        if not any(map(jax.export.is_symbolic_dim, sizes)):
            return np.array(sizes, np.int64)
        multiples = [
            size // self._batch if jax.export.is_symbolic_dim(size) else 0 for size in sizes
        ]
        rest = [
            size - multiple * self._batch for size, multiple in zip(sizes, multiples, strict=True)
        ]
        if any(map(jax.export.is_symbolic_dim, multiples + rest)):
            raise unsupported(f"the shape {sizes}")
        batch = self("Shape", self._source, end=1)
        return self("Add", self("Mul", batch, self.sizes(multiples)), self.sizes(rest))

    def call(self, function: Any, arguments: Sequence[Value]) -> list[Value]:
        jaxpr, constants = getattr(function, "jaxpr", function), getattr(function, "consts", [])
        values: dict[Any, Value] = dict(zip(jaxpr.invars, arguments, strict=True))
        values |= zip(jaxpr.constvars, map(np.asarray, constants), strict=True)

        def read(atom: Any) -> Value:
            is_literal = isinstance(atom, core.Literal)
            return np.asarray(atom.val, atom.aval.dtype) if is_literal else values[atom]

        for step in jaxpr.eqns:
            results = self._results(step, list(map(read, step.invars)))
            values |= zip(step.outvars, results, strict=True)
        return list(map(read, jaxpr.outvars))

    def _results(self, step: Any, inputs: list[Value]) -> list[Value]:
        name, params = step.primitive.name, step.params
        if name == "jit" and params["name"] in FUSED and isinstance(inputs[0], str):
            return [fused(self, step, *FUSED[params["name"]], inputs)]
        if name in _CALLS:
            return self.call(params.get("jaxpr") or params["call_jaxpr"], inputs)
        if name == "platform_index":  # the last branch is the one for any platform
            return [np.array(len(params["platforms"]) - 1, np.int32)]
        if name == "cond" and not isinstance(inputs[0], str):
            return self.call(params["branches"][int(inputs[0])], inputs[1:])
        sizes = [size for var in step.outvars for size in var.aval.shape]
        is_fixed = not any(map(jax.export.is_symbolic_dim, sizes)) and name != "dim_as_value"
        if is_fixed and not any(isinstance(value, str) for value in inputs):
            results = step.primitive.bind(*inputs, **params)
            return list(map(np.asarray, results if step.primitive.multiple_results else [results]))
        if name not in OPERATORS:
            raise unsupported(name)
        results = OPERATORS[name](self, step, *inputs)
        return results if step.primitive.multiple_results else [results]

    def _constant(self, value: Any) -> str:
        name = f"constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name


def _declared(name: str, array: Any) -> onnx.ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(array.dtype))
    return helper.make_tensor_value_info(name, kind, ["batch", *array.shape[1:]])
