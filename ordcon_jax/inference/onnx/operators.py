"""JAX's primitives in ONNX's operators. Each gets the graph, the jaxpr's step and its inputs."""

import functools
import math
import string
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from age_datasets import InputError

Value = str | np.ndarray  # a node's output, or a constant

_ALIKE = {
    **{name: name.title() for name in ("add", "sub", "mul", "div", "neg", "abs", "sign", "min")},
    **{name: name.title() for name in ("exp", "log", "sqrt", "tanh", "erf", "sin", "cos", "asinh")},
    **{name: name.title() for name in ("floor", "ceil", "and", "or", "not", "pow")},
    **{"logistic": "Sigmoid", "add_any": "Add", "eq": "Equal", "lt": "Less", "gt": "Greater"},
    **{
        "le": "LessOrEqual",
        "ge": "GreaterOrEqual",
        "stop_gradient": "Identity",
        "copy": "Identity",
    },
}
_REDUCTIONS = {"reduce_sum": "ReduceSum", "reduce_max": "ReduceMax", "reduce_min": "ReduceMin"}


def unsupported(what: str) -> InputError:
    return InputError(
        f'we have no ONNX form of {what}, which the model uses: use `format="stablehlo"`'
    )


def _like(step: Any, number: float) -> np.ndarray:
    return np.array(number, step.outvars[0].aval.dtype)


def _shape(step: Any) -> tuple[Any, ...]:
    return step.outvars[0].aval.shape


def _ints(values: Any) -> np.ndarray:
    return np.array(values, np.int64)


def fused(
    graph: Any, step: Any, operator: str, attributes: dict[str, Any], inputs: list[Value]
) -> str:
    """A function that is marked `as_one_operator`, along its last axis."""
    if operator == "Gelu":  # our opset lacks it, and runtimes know it by these steps
        (x,), root = inputs, _like(step, math.sqrt(2))
        gate = graph("Add", graph("Erf", graph("Div", x, root)), _like(step, 1))
        return graph("Mul", graph("Mul", x, gate), _like(step, 0.5))
    if operator == "LayerNormalization":
        inputs = [*inputs, np.full(_shape(step)[-1], _like(step, 1))]
    return graph(operator, *inputs, **attributes)


def _cast(graph: Any, step: Any, x: Value) -> str:
    return graph("Cast", x, to=helper.np_dtype_to_tensor_dtype(step.outvars[0].aval.dtype))


def _maximum(graph: Any, step: Any, a: Value, b: Value) -> str:
    is_relu = isinstance(b, np.ndarray) and b.dtype == np.float32 and not b.ndim and not b
    return graph("Relu", a) if is_relu else graph("Max", a, b)  # runtimes fuse a Relu


def _sinh(graph: Any, step: Any, x: Value) -> str:
    """ONNX Runtime's own has no float64."""
    return graph(
        "Div", graph("Sub", graph("Exp", x), graph("Exp", graph("Neg", x))), _like(step, 2)
    )


def _select(graph: Any, step: Any, which: Value, *cases: Value) -> str:
    if len(cases) != 2:
        raise unsupported("a choice among more than two")
    return graph("Where", which, *cases[::-1])


def _reshape(graph: Any, step: Any, x: Value) -> str:
    if order := step.params.get("dimensions") if step.primitive.name == "reshape" else None:
        x = graph("Transpose", x, perm=order)
    return graph("Reshape", x, graph.sizes(_shape(step)))


def _broadcast(graph: Any, step: Any, x: Value) -> str:
    shape = _shape(step)
    if new := sorted({*range(len(shape))} - {*step.params["broadcast_dimensions"]}):
        x = graph("Unsqueeze", x, _ints(new))
    is_same_size = math.prod(shape) == math.prod(step.invars[0].aval.shape)
    return graph("Identity", x) if is_same_size else graph("Expand", x, graph.sizes(shape))


def _slice(graph: Any, step: Any, x: Value) -> str:
    axes, params = range(len(_shape(step))), step.params
    ends = graph.sizes(params["start_indices"]), graph.sizes(params["limit_indices"])
    return graph("Slice", x, *ends, _ints(axes), _ints(params["strides"] or [1] * len(axes)))


def _dynamic_slice(graph: Any, step: Any, x: Value, *starts: Value) -> str:
    vector = graph("Concat", *(graph("Reshape", start, _ints([1])) for start in starts), axis=0)
    first = graph("Cast", vector, to=TensorProto.INT64)
    return graph("Slice", x, first, graph("Add", first, graph.sizes(_shape(step))))


def _reverse(graph: Any, step: Any, x: Value) -> str:
    axes = step.params["dimensions"]
    back, beyond = _ints([-1] * len(axes)), _ints([-(2**62)] * len(axes))
    return graph("Slice", x, back, beyond, _ints(axes), back)


def _split(graph: Any, step: Any, x: Value) -> list[str]:
    edges = [sum(step.params["sizes"][:at]) for at in range(len(step.outvars) + 1)]
    axis = _ints([step.params["axis"]])
    return [
        graph(
            "Slice", x, graph.sizes(edges[at : at + 1]), graph.sizes(edges[at + 1 : at + 2]), axis
        )
        for at in range(len(step.outvars))
    ]


def _stack(graph: Any, step: Any, *parts: Value) -> str:
    axis = step.params["axis"]
    return graph("Concat", *(graph("Unsqueeze", part, _ints([axis])) for part in parts), axis=axis)


def _pad(graph: Any, step: Any, x: Value, filler: Value) -> str:
    before, after, between = zip(*step.params["padding_config"], strict=True)
    if any(between):
        raise unsupported("padding between elements")
    return graph("Pad", x, _ints(before + after), filler)


def _gather(graph: Any, step: Any, x: Value, places: Value) -> Value:
    """Axes that are picked by index, as an embedding's, or cut, as by `x[:, 1:]`."""
    numbers, shape = step.params["dimension_numbers"], step.invars[0].aval.shape
    columns = {axis: column for column, axis in enumerate(numbers.start_index_map)}
    picked = list(numbers.collapsed_slice_dims)
    cut = columns.keys() - picked
    is_varying = isinstance(places, str) or any(np.ptp(places[..., columns[at]]) for at in cut)
    if numbers.operand_batching_dims or not columns.keys() >= {*picked} or (cut and is_varying):
        raise unsupported("this kind of indexing")
    starts = [int(np.take(places, columns[at])) if at in cut else 0 for at in range(len(shape))]
    ends = [
        shape[at] if at in picked else starts[at] + size
        for at, size in enumerate(step.params["slice_sizes"])
    ]
    if (starts, ends) != ([0] * len(shape), list(shape)):
        x = graph("Slice", x, _ints(starts), graph.sizes(ends))
    if not picked:
        return _reshape(graph, step, x)
    x = _transposed(graph, x, picked + [at for at in range(len(shape)) if at not in picked])
    places = graph("Gather", places, _ints([columns[at] for at in picked]), axis=-1)
    gathered = graph("GatherND", x, graph("Cast", places, to=TensorProto.INT64))
    leading = [at for at in range(len(_shape(step))) if at not in numbers.offset_dims]
    return _transposed(graph, gathered, np.argsort([*leading, *numbers.offset_dims]))


def _all(graph: Any, step: Any, x: Value) -> str:
    numbers = graph("Cast", x, to=TensorProto.INT32)
    return _cast(graph, step, _reduce("ReduceMin", graph, step, numbers))


def _reduce(operator: str, graph: Any, step: Any, x: Value) -> str:
    return graph(operator, x, _ints(step.params["axes"]), keepdims=0, noop_with_empty_axes=1)


def _dot(graph: Any, step: Any, a: Value, b: Value) -> Value:
    (summed_a, summed_b), (batch_a, batch_b) = step.params["dimension_numbers"]
    rank_a, rank_b = (var.aval.ndim for var in step.invars)
    if (tuple(summed_a), tuple(summed_b), rank_b) == ((rank_a - 1,), (0,), 2) and not batch_a:
        if rank_a == 4 and isinstance(b, np.ndarray) and b.dtype == np.float32:
            # As a convolution, it keeps the layout that a runtime gives those around it.
            mixed = graph("Conv", _transposed(graph, a, (0, 3, 1, 2)), b.T[..., None, None])
            return _transposed(graph, mixed, (0, 2, 3, 1))
        return graph("MatMul", a, b)
    if rank_a == rank_b == len(batch_a) + 2 and len(summed_a) == 1:
        free_a, free_b = (
            {*range(rank_a)} - {*own} for own in ([*batch_a, *summed_a], [*batch_b, *summed_b])
        )
        rows = _transposed(graph, a, [*batch_a, *free_a, *summed_a])
        return graph("MatMul", rows, _transposed(graph, b, [*batch_b, *summed_b, *free_b]))
    left, right = list(string.ascii_lowercase[:rank_a]), list(string.ascii_uppercase[:rank_b])
    for own, other in zip((*summed_a, *batch_a), (*summed_b, *batch_b), strict=True):
        right[other] = left[own]
    free = [mark for mark in left + right if (mark in left) != (mark in right)]
    terms = ("".join(marks) for marks in (left, right, [left[at] for at in batch_a] + free))
    return graph("Einsum", a, b, equation="{},{}->{}".format(*terms))


def _transposed(graph: Any, x: Value, order: Any) -> Value:
    order = [int(axis) for axis in order]
    return x.transpose(order) if isinstance(x, np.ndarray) else graph("Transpose", x, perm=order)


def _pads(pairs: Any) -> list[int]:
    return [int(pair[side]) for side in (0, 1) for pair in pairs]


def _convolve(graph: Any, step: Any, x: Value, kernel: Value) -> Value:
    params = step.params
    if set(params["lhs_dilation"]) != {1}:
        raise unsupported("a transposed convolution")
    of_input, of_kernel, of_output = params["dimension_numbers"]
    channels_first = graph(
        "Conv",
        _transposed(graph, x, of_input),
        _transposed(graph, kernel, of_kernel),
        strides=params["window_strides"],
        dilations=params["rhs_dilation"],
        pads=_pads(params["padding"]),
        group=params["feature_group_count"],
    )
    return _transposed(graph, channels_first, np.argsort(of_output))


def _pool(graph: Any, step: Any, x: Value) -> Value:
    params = step.params
    batch, *window, channels = params["window_dimensions"]
    if {batch, channels, *params["base_dilation"], *params["window_dilation"]} != {1}:
        raise unsupported("this kind of pooling")
    order = [0, len(window) + 1, *range(1, len(window) + 1)]
    x = _transposed(graph, x, order)
    options = {
        "kernel_shape": window,
        "strides": params["window_strides"][1:-1],
        "pads": _pads(params["padding"][1:-1]),
    }
    if step.primitive.name == "reduce_window_max":
        return _transposed(graph, graph("MaxPool", x, **options), np.argsort(order))
    means = graph("AveragePool", x, count_include_pad=1, **options)
    return _transposed(
        graph, graph("Mul", means, _like(step, math.prod(window))), np.argsort(order)
    )


def _alike(operator: str, graph: Any, step: Any, *inputs: Value) -> str:
    if operator in ("Add", "Mul") and isinstance(inputs[-1], str):
        inputs = inputs[::-1]  # runtimes fold only a second constant into a convolution
    return graph(operator, *inputs)


OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: functools.partial(_alike, operator) for name, operator in _ALIKE.items()},
    **{name: functools.partial(_reduce, operator) for name, operator in _REDUCTIONS.items()},
    **dict.fromkeys(("reshape", "squeeze"), _reshape),
    **dict.fromkeys(("reduce_window_max", "reduce_window_sum"), _pool),
    "convert_element_type": _cast,
    "max": _maximum,
    "sinh": _sinh,
    "select_n": _select,
    "broadcast_in_dim": _broadcast,
    "slice": _slice,
    "dynamic_slice": _dynamic_slice,
    "rev": _reverse,
    "split": _split,
    "stack": _stack,
    "pad": _pad,
    "gather": _gather,
    "reduce_and": _all,
    "dot_general": _dot,
    "conv_general_dilated": _convolve,
    "transpose": lambda graph, step, x: _transposed(graph, x, step.params["permutation"]),
    "concatenate": lambda graph, step, *xs: graph("Concat", *xs, axis=step.params["dimension"]),
    "cumsum": lambda graph, step, x: graph(
        "CumSum", x, _ints(step.params["axis"]), reverse=step.params["reverse"]
    ),
    "dim_as_value": lambda graph, step: _cast(
        graph, step, graph("Squeeze", graph.sizes([step.params["dim"]]))
    ),
    "ne": lambda graph, _, a, b: graph("Not", graph("Equal", a, b)),
    "square": lambda graph, _, x: graph("Mul", x, x),
    "rsqrt": lambda graph, _, x: graph("Reciprocal", graph("Sqrt", x)),
    "integer_pow": lambda graph, step, x: graph("Pow", x, _like(step, step.params["y"])),
    "log1p": lambda graph, step, x: graph("Log", graph("Add", x, _like(step, 1))),
    "expm1": lambda graph, step, x: graph("Sub", graph("Exp", x), _like(step, 1)),
    "erfc": lambda graph, step, x: graph("Sub", _like(step, 1), graph("Erf", x)),
}
