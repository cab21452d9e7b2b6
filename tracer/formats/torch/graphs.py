"""The graphs of a serialised ExportedProgram."""

from __future__ import annotations

import marshal
import re
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from itertools import islice
from typing import Any

from tracer.formats.faults import repeated
from tracer.formats.origins import REMEMBERED, line_in_traceback, torch_modules
from tracer.formats.sharing import AttributePool
from tracer.formats.torch.calls import WRITTEN_ARGUMENTS, NumberResult, call_node
from tracer.formats.torch.enums import DTYPES, LAYOUTS, MEMORY_FORMATS
from tracer.formats.torch.mutation import mark_overwritten
from tracer.formats.torch.overloads import overloads_of
from tracer.formats.torch.sizes import input_dim, stored_dim
from tracer.formats.torch.weights import TorchWeights
from tracer.ir.constant import Constant
from tracer.ir.graph import Buffer, Graph, Node, Value
from tracer.ir.origin import NO_ORIGIN, Module, Origin
from tracer.ir.types import Declared

# The kinds of input that are stored in the archive, and the field that names each.
STORED = {
    "parameter": "parameter_name",
    "buffer": "buffer_name",
    "tensor_constant": "tensor_constant_name",
}
_UPDATED = {f"{kind}_mutation": f"{kind}_name" for kind in ("buffer", "parameter", "user_input")}
NUMBERS = {"as_sym_int": "int64", "as_sym_bool": "bool", "as_sym_float": "float64"}
# Floats that JSON lacks are written as "Infinity" and "NaN", which float() reads.
PLAIN: dict[str, Callable[[Any], Any]] = {
    "as_none": lambda _: None,
    "as_int": int,
    "as_float": float,
    "as_bool": bool,
    "as_string": str,
    "as_operator": str,
    "as_scalar_type": DTYPES.get,
    "as_memory_format": MEMORY_FORMATS.get,
    "as_layout": LAYOUTS.get,
    "as_device": lambda device: str(device["type"]),
    "as_complex": lambda number: f"{complex(float(number['real']), float(number['imag']))}",
}
# Each kind of list, and the kind of its items.
LISTS = {
    **{f"{kind}s": kind for kind in ("as_int", "as_float", "as_bool", "as_string", *NUMBERS)},
    "as_tensors": "as_tensor",
    "as_optional_tensors": "as_optional_tensor",
    "as_nested_tensors": "as_tensors",
    "as_int_lists": "as_ints",
    "as_float_lists": "as_floats",
}


class ProgramReader:
    """Reads the main graph, and sorts its inputs into weights, state and the user's inputs."""

    def __init__(self, document: Any, weights: TorchWeights) -> None:
        self._module = document["graph_module"]
        self._ranges = document["range_constraints"]
        self._weights = weights

    def main(self) -> Graph:
        stored, signature = self._module["graph"], self._module["signature"]
        graph, written = _TorchGraphReader(stored, AttributePool(), False).read("forward")
        # A program without in-place ops returns each new value, and says what it is for.
        results = {value.id: value for value in graph.outputs}
        updates = {
            spec[_UPDATED[kind]]: results.get(spec["arg"]["name"])
            for kind, spec in map(_chosen, signature["output_specs"])
            if kind in _UPDATED
        }
        # They come first, and the caller does not get them.
        graph.outputs = graph.outputs[len(updates) :]
        names = {
            spec["arg"]["name"]: str(spec[STORED[kind]])
            for kind, spec in map(_chosen, signature["input_specs"])
            if kind in STORED
        }
        for value in graph.inputs:
            meta, value.name = stored["tensor_values"].get(value.id), names.get(value.id)
            if meta is None:
                continue
            shape = tuple([input_dim(size, self._ranges) for size in meta["sizes"]])
            dtype = DTYPES.get(meta["dtype"])
            value.declared = Declared(dtype, shape)
            sizes = tuple([size for size in shape if isinstance(size, int)])
            if (key := value.name or value.id) in updates:
                written[value] = Buffer(value, updates[key])
            held = None
            if value.name is not None and dtype and sizes == shape:
                held = self._weights.constant(value.name, dtype, sizes)
            # A buffer that the program writes to is state: its stored values hold for one run.
            if value in written:
                written[value].initial, written[value].is_argument = held, value.name is None
            else:
                value.constant = held
        graph.buffers = [written[value] for value in graph.inputs if value in written]
        graph.constants = [*graph.constants, *[one for one in graph.inputs if one.constant]]
        graph.inputs = [one for one in graph.inputs if not one.constant]
        return graph


class _TorchGraphReader:
    """One graph. Names are its own, and a body takes all that it needs as inputs."""

    def __init__(self, stored: Any, pool: AttributePool, is_autocast: bool) -> None:
        self._stored, self._pool, self._is_autocast = stored, pool, is_autocast
        self._types: dict[bytes, Declared] = {}
        self._values: dict[str, Value] = {}
        self._keys: dict[Value, str] = {}  # the names of values that have succeeded others
        self._opens_autocast = False

    def read(self, name: str) -> tuple[Graph, dict[Value, Buffer]]:
        """The graph, and the tensors that it writes to in place."""
        stored = self._stored
        inputs = [value for value in self._flat(stored["inputs"]) if isinstance(value, Value)]
        nodes = [self._node(node) for node in stored["nodes"]]
        if twice := repeated(value.id for node in nodes for value in node.outputs if value):
            raise ValueError(f"the name {twice[0]!r} is given to two tensors")
        outputs, constants = [], []
        for index, result in enumerate(self._flat(stored["outputs"])):
            if isinstance(result, int | float):
                dtype = {bool: "bool", int: "int64", float: "float64"}[type(result)]
                result = Value(f"output_{index}", constant=Constant(dtype, (), [result]))
                constants.append(result)
            if isinstance(result, Value):
                outputs.append(result)
        changed = mark_overwritten(nodes, outputs)
        in_place = [node for buffer in changed.values() for node in buffer.writers]
        return Graph(name, inputs, outputs, nodes, constants, in_place=in_place), changed

    def _node(self, stored: Any) -> Node:
        op, callee, has_schema = _op_names(str(stored["target"]))
        self._opens_autocast = callee == "higher_order.wrap_with_autocast"
        arguments = {}
        for place, one in enumerate(stored["inputs"]):
            is_named = one["name"] and (has_schema or one.get("kind") == 2)
            arguments[str(one["name"] if is_named else place)] = self._argument(one["arg"])
        results = [one if isinstance(one, Value) else None for one in self._flat(stored["outputs"])]
        name = stored.get("name") or next((one.id for one in results if one), op)
        outs: Sequence[str] = ()
        results = results if any(results) else []
        if has_schema:
            callee, outs = _resolved(op, arguments, len(results))
        for place in WRITTEN_ARGUMENTS.get(callee, ()):
            if isinstance(old := next(islice(arguments.values(), place, None), None), Value):
                results.append(self._overwritten(old, f"{name}.{place}"))
        node = call_node(str(name), op, callee, arguments, results, outs)
        node.stated_origin = partial(_origin, stored.get("metadata"))
        marks = {"_typed_as_stated": True} if self._is_autocast else {}
        node.attributes = self._pool.shared({**node.attributes, **marks})
        return node

    def _overwritten(self, old: Value, name: str) -> Value:
        """A new Value for a tensor that an op has written to. Later nodes read this one."""
        key = self._keys.get(old, old.id)
        new = self._values[key] = Value(name, old.declared)
        self._keys[new] = key
        return new

    def _flat(self, arguments: Any) -> list[Any]:
        """The decoded arguments as one flat list."""
        flat = []
        for found in map(self._argument, arguments):
            for one in found if type(found) is list else (found,):
                flat.append(one.value if type(one) is NumberResult else one)
        return flat

    def _argument(self, argument: Any) -> Any:
        ((kind, content),) = argument.items()
        return self._decoded(kind, content)

    def _decoded(self, kind: str, content: Any) -> Any:
        if kind == "as_tensor":
            return self._values.get(content["name"]) or self._value(content["name"], None)
        if kind in PLAIN:
            return PLAIN[kind](content)
        if kind in LISTS:
            return [self._decoded(LISTS[kind], item) for item in content]
        if kind in NUMBERS and content.get("as_name") is not None:
            return NumberResult(self._value(content["as_name"], NUMBERS[kind]))
        if kind in NUMBERS or kind == "as_optional_tensor":
            return self._argument(content)
        if kind == "as_custom_obj":
            return self._value(content["name"], "resource")
        if kind == "as_string_to_argument":
            return [[str(key), self._argument(item)] for key, item in content.items()]
        if kind == "as_graph":
            is_autocast = self._is_autocast or self._opens_autocast
            body = _TorchGraphReader(content["graph"], self._pool, is_autocast)
            return body.read(str(content["name"]))[0]
        raise ValueError(f"an argument is of the unknown kind {kind}")

    def _value(self, name: Any, dtype: str | None) -> Value:
        if (value := self._values.get(name)) is None:
            declared = Declared(dtype, ()) if dtype else None
            if meta := self._stored["tensor_values"].get(name):
                declared = self._declared(meta["dtype"], meta["sizes"])
            value = self._values[name] = Value(str(name), declared)
        return value

    def _declared(self, dtype: Any, sizes: Any) -> Declared:
        key = marshal.dumps((dtype, sizes), 2)
        if key not in self._types:
            self._types[key] = Declared(DTYPES.get(dtype), tuple(map(stored_dim, sizes)))
        return self._types[key]


@lru_cache(REMEMBERED)
def _op_names(target: str) -> tuple[str, str, bool]:
    """The op, its name without the overload, and whether it has a schema."""
    op = target.removeprefix("torch.ops.")
    if op == target:  # a Python function on sizes, such as _operator.add or torch.sym_max
        return op, f"operator.{op.rpartition('.')[2].strip('_')}", False
    return op, ".".join(op.split(".")[:2]), not op.startswith("higher_order.")


def _resolved(op: str, arguments: dict[str, Any], results: int) -> tuple[str, list[str]]:
    """The name to look a rule up by, and the call's out arguments.

    An overload that no rule is written for stays in the name, so that the op is unknown.
    """
    namespace, name, overload, *_ = *op.split("."), "default", "default"
    callee = f"{namespace}.{name}"
    plain, writing = overloads_of(callee)
    if overload in plain:
        return callee, []
    # A schema ends with one out tensor for each result. A list of them is not returned.
    outs = list(arguments)[-results:] if results else []
    if overload in writing and outs and all(isinstance(arguments[key], Value) for key in outs):
        return callee, outs
    is_written = isinstance(arguments.get("out"), Value | list)
    return f"{callee}.{overload}", ["out"] * is_written


def _chosen(union: Any) -> tuple[str, Any]:
    """The one field that a union has set."""
    ((kind, content),) = union.items()
    return kind, content


def _origin(metadata: object) -> Origin:
    if not isinstance(metadata, dict):
        return NO_ORIGIN
    modules, stack = (str(metadata.get(key, "")) for key in ("nn_module_stack", "stack_trace"))
    return Origin(_modules(modules), line_in_traceback(stack))


@lru_cache(REMEMBERED)
def _modules(stack: str) -> tuple[Module, ...]:
    """Each entry is "key,path,class". A comma and a space is part of a slice in the path."""
    entries = [re.split(",(?! )", entry) for entry in stack.split(";")]
    return torch_modules((entry[1], entry[2]) for entry in entries if len(entry) == 3)
