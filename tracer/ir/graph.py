"""Values, nodes, graphs and models. Values and nodes compare by identity."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from msgspec import Struct, field

from tracer.ir.constant import Constant, Quantization
from tracer.ir.origin import NO_ORIGIN, Origin
from tracer.ir.types import Declared
from tracer.ir.unread import Unread


class Value(Struct, eq=False):
    """A native tensor: a graph input, a constant, or a node's result."""

    id: str  # as docs/json.md defines it for each format
    declared: Declared | None = None
    constant: Constant | None = None
    name: str | None = None  # what the user calls it, where that is not its id
    aliases: tuple[str, ...] = ()  # signature keys and other tensor names
    quantization: Quantization | None = None


class Node(Struct, eq=False):
    """A native op, spelled as the file spells it.

    A node whose first output has a constant, or is an input of its graph, is a source (Const,
    Placeholder, Parameter): the engine binds it and no dialect sees it.
    """

    name: str
    dialect: str  # a key of tracer.dialects.registry.MODULES, or a foreign domain
    op: str
    inputs: Sequence[Value | None]  # None: an optional operand left out
    outputs: Sequence[Value | None]
    # Plain Python: numbers, str, lists, dicts, Constant, Declared, and Graph for an inline body.
    attributes: Mapping[str, Any]
    version: int = 0  # the opset, or the op's own version
    after: Sequence[Node] = ()  # control edges: they order nodes, and carry no tensor
    label: str | None = None  # another name that tools quote, such as "layer 407"
    # A reader may leave a function here, so that what nobody asks for is never decoded.
    stated_origin: Origin | Callable[[], Origin] = NO_ORIGIN
    # The op's name in the dialect, where the file spells it otherwise (FlexAddV2, mhlo.add).
    rule: str | None = None
    # "flex" or "custom": the op is not one of the format's own, so not every runtime has it.
    extension: str | None = None
    payload: Unread | None = None  # what else decides its results

    @property
    def origin(self) -> Origin:
        if callable(self.stated_origin):
            self.stated_origin = self.stated_origin()
        return self.stated_origin

    def spellings(self) -> list[str]:
        """Every name by which a user may ask for the op."""
        origin = self.origin
        names = (self.name, self.label, *origin.names, origin.module, origin.source)
        return [name for name in names if name]

    def bodies(self) -> list[Graph]:
        """The graphs written inline in this node's attributes."""
        found: list[Graph] = []
        for attribute in self.attributes.values():
            if type(attribute) is Graph:
                found.append(attribute)
            elif type(attribute) is list and attribute and type(attribute[0]) is Graph:
                found += attribute
        return found


class Buffer(Struct, eq=False):
    """An input that the graph changes in place, so that the next run may find it changed."""

    value: Value
    written: Value | None  # the tensor that it ends as, if one has all of it
    writers: Sequence[Node] = ()  # otherwise, the nodes that may change it
    initial: Constant | None = None
    is_argument: bool = False  # the caller owns it, and not the model


class Graph(Struct, eq=False):
    """Nodes in running order. An inline body uses the enclosing graph's values directly."""

    name: str
    inputs: Sequence[Value]
    outputs: Sequence[Value]
    nodes: Sequence[Node]
    constants: Sequence[Value] = ()  # those that no node makes, such as ONNX initializers
    attributes: Mapping[str, Any] = field(default_factory=dict)  # a function's defaults
    back_edges: frozenset[Value] = frozenset()  # values read before they are made (TF1 loops)
    optional_inputs: Sequence[Value] = ()  # results of nodes that the user may feed instead
    is_gated: bool = False  # it has back edges, or nodes that run only under a condition
    buffers: Sequence[Buffer] = ()
    in_place: Sequence[Node] = ()  # they change tensors that others read, with no edge to say so
    on_request: Collection[Node] = ()  # they run only when asked for by name, as a saver does


class Notice(Struct, frozen=True):
    """Something that a reader saw and the user should know. It becomes a finding."""

    code: str
    severity: str  # "error" if the format's main runtime refuses the file; "warning" or "note"
    message: str
    advice: str = ""
    subject: Node | Constant | None = None  # the finding is put at this op, or at its reader


# Two dims as tracer.dims.parsing reads them, in which `x_axis2` is a size of the input x, and
# between them a comparison as Python spells it.
Guard: TypeAlias = tuple[str, str, str]

# How a file says that an input is to be fed, or an output read. Every format calls these alike:
# "colour order" ("RGB" or "BGR"), "mean" and "standard deviation" (tuples), "labels" (a tuple).
Usage: TypeAlias = Mapping[str, Any]


class About(NamedTuple):
    """What a file says of itself. Its texts may be long, and may hold the author's folders."""

    producer: str = ""  # the program that wrote it, with its version: "pytorch 2.13.0"
    versions: Mapping[str, str] = {}  # of the format and its op sets: {"opset": "18"}
    metadata: Mapping[str, str] = {}  # all else, in the file's order and by the file's own keys


class Demands(NamedTuple):
    """What a file needs of the runtime that loads it, beyond the ops in its graphs."""

    numbers: Mapping[str, int] = {}  # such as "IR version" and "count of variable tensors"
    ops: Sequence[tuple[str, int]] = ()  # the builtin ops that it lists, used or not, by version
    # Of the main graph's tensors, by id: the sizes that each starts with, and the sparse ones.
    sizes: Mapping[str, tuple[int, ...]] = {}
    sparse: Collection[str] = ()


class Model(Struct, eq=False):
    """What a reader makes of a file."""

    format: str  # the `format` of the JSON output
    description: str  # such as "ONNX model, opset 17"
    graph: Graph
    functions: Mapping[str, Graph] = field(default_factory=dict)  # what nodes call by name
    notices: Sequence[Notice] = ()
    weight_files: Sequence[str] = ()  # every file that the model refers to
    missing_files: Sequence[str] = ()  # those of them that cannot be used
    guards: Sequence[Guard] = ()  # what the framework checks of the inputs before it runs the graph
    name: str = ""  # the path as the user gave it
    choices_taken: Collection[str] = ()  # "signature" and "module", if its reader heeds them
    has_graph: bool = True  # False for a file of tensors, each of which is a node
    # Where the graphs hold only a part of the file: all its ops, without operands or results.
    all_ops: Callable[[], Iterable[Node]] = tuple
    # What the file states apart from its graph. A plain trace reads neither, and neither raises.
    usage: Callable[[], Mapping[Value, Usage]] = dict
    about: Callable[[], About] = About
    demands: Callable[[], Demands] = Demands  # read only for a target
