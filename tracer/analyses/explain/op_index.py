"""A model's ops by every name, number and type that a tool may give them."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from tracer.engine.naming import all_graphs, all_names
from tracer.engine.record import Trace
from tracer.steps.record import Visit

# What tools put round a name: TensorFlow's scopes of bodies and calls, onnx2tf's `wa` for the root,
# and the marks of the passes of coremltools, onnxruntime and its quantiser.
_ADDED = re.compile(
    r"^(?:.*/(?:body|cond|then|else)/_\d+/|(?:import/|(?:Stateful)?PartitionedCall/)+"
    r"|wa(?=/)|fused )|(?:_cast_fp16|_to_fp(?:16|32)|_token_\d+|_nchwc|_quant|/\w+Fusion/?|:0)+$"
)
_NAMESPACE = re.compile(
    r"^(?:torch\._?ops\.)?(?:aten|prims?|tfl?|stablehlo|mhlo|chlo|vhlo|onnx|torch|nn|F)(?:\.|::)"
)
_VARIANT = re.compile(r"^(?:flex|fused|nhwc)|(?:v\d|copy)$")
# The TFLite converter reports the op that it has made, which had another name in its source.
_MADE_FROM = {
    "conv2d": "convolution conv",
    "depthwiseconv2d": "depthwiseconv2dnative convolution conv2d conv",
    "fullyconnected": "dotgeneral matmul linear addmm gemm",
    "batchmatmul": "dotgeneral matmul bmm",
    "concatenation": "concatenate concat cat",
    "transpose": "permute",
    "cast": "convert",
    "mul": "multiply",
    "sub": "subtract",
    "div": "divide realdiv",
    "exp": "exponential",
    "logistic": "sigmoid",
}
_QUOTED = re.compile(r"'([^'\s]+)'|\"([^\"\s]+)\"")
_WORD = re.compile(r"[\w.\-/]+")


class OpIndex:
    """Looks up the ops of one trace by what a log calls them."""

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._ops: dict[str, Visit] = {}
        self._loose: dict[str, Visit] = {}  # tensors' names, and names without their outer scopes
        self._by_type: defaultdict[str, list[Visit]] = defaultdict(list)
        self._by_node = {visit.node: visit for visit in reversed(list(trace.visits()))}
        for visit in sorted(trace.visits(), key=lambda one: one.is_constant):
            node = visit.node
            if self._by_node[node] is not visit:
                continue
            self._by_type[node.op].append(visit)
            own = f"#{node.name}" if node.name.isdecimal() else node.name
            names = [own, *filter(None, [node.label, *node.origin.names])]
            for name in names:
                self._ops.setdefault(name, visit)
            tensors = [name for value in node.outputs if value for name in all_names(value)]
            for loose in (*tensors, *[tail for name in names for tail in _tails(name)]):
                self._loose.setdefault(_plain(loose), visit)

    def named(self, fields: Mapping[str, str]) -> Visit | None:
        """The op that a message gives by its name or its number."""
        if "layer" in fields and (visit := self._ops.get(f"layer {fields['layer']}")):
            return visit
        if "number" in fields:
            return self._numbered(int(fields["number"]), fields.get("op"))
        name = fields.get("name", "")
        # A Keras layer is the scope of the ops that it becomes.
        scopes = (self._ops.get(scope) for scope in name.split("/")[-2::-1])
        visit = self._called(name) or next((one for one in scopes if one and not one.bodies), None)
        is_other = (
            visit and name.isdecimal() and "op" in fields and visit not in self.typed(fields["op"])
        )
        return None if is_other else visit

    def typed(self, spelled: str) -> list[Visit]:
        """The ops of a type, as `tfl.transpose`, `aten::add.out` or `acme.Warp` spell one."""
        keys = [type_key(spelled), type_key(re.split(r"[.:]", spelled)[-1])]
        keys += _MADE_FROM.get(keys[0], "").split() if spelled.startswith("tfl.") else []
        for loosen in (str, lambda key: _VARIANT.sub("", key)):
            for key in keys:
                if ops := [op for op in self._by_type if loosen(type_key(op)) == loosen(key)]:
                    return [visit for op in ops for visit in self._by_type[op]]
        # A custom call or a delegate has what it calls in an attribute.
        return [
            visit
            for node, visit in self._by_node.items()
            if any(type(one) is str and one == spelled for one in node.attributes.values())
        ]

    def guessed(self, text: str) -> Visit | None:
        """The first op whose name occurs in a text that has no known wording."""
        quoted = [single or double for single, double in _QUOTED.findall(text)]
        words = [word.rstrip(".") for word in _WORD.findall(text)]
        for name in (
            *quoted,
            *[one for one in words if len(one) > 3 and re.search(r"[/_\d]", one)],
        ):
            is_name = len(name) > 1 and not name.isdecimal() and name not in self._by_type
            if is_name and (visit := self._called(name)):
                return visit
        return None

    def _called(self, name: str) -> Visit | None:
        for one in dict.fromkeys([name, _ADDED.sub("", name.partition("@")[0])]):
            loose = (self._loose.get(key) for tail in _tails(one) if (key := _plain(tail)))
            if visit := self._ops.get(one) or next(filter(None, loose), None):
                return visit
        return None

    def _numbered(self, number: int, op: str | None) -> Visit | None:
        """The op with this number. Each graph counts from 0, so its type decides which graph."""
        fitting = set(self.typed(op)) if op else None
        return next((one for one in self._at(number) if fitting is None or one in fitting), None)

    def _at(self, number: int) -> Iterator[Visit]:
        if visit := self._ops.get(f"#{number}"):
            yield visit
        for graph in all_graphs(self._trace.model):
            if number < len(graph.nodes) and (visit := self._by_node.get(graph.nodes[number])):
                yield visit


def type_key(op: str) -> str:
    """An op's type without its namespace, its overload, its case and its underscores."""
    bare = re.split(r"\.|-\d", _NAMESPACE.sub("", op))[0] if _NAMESPACE.match(op) else op
    return re.sub(r"-\d+$|_", "", bare).lower()


def _tails(name: str) -> list[str]:
    """The name, and the name without its outer scopes, down to its last two parts."""
    parts = name.split("/")
    return ["/".join(parts[start:]) for start in range(max(len(parts) - 1, 1))]


def _plain(name: str) -> str:
    """The name with "_" for all punctuation, which converters replace."""
    return re.sub(r"[\W_]+", "_", name).strip("_")
