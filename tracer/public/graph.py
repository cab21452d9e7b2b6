"""The API's ops and tensors, as the file has them. Each object is made once, on first use."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from tracer import dims
from tracer.analyses.report import Report
from tracer.analyses.unknowns import why_unknown
from tracer.engine.naming import value_name
from tracer.formats.stamps import Stamps, overwritten
from tracer.ir.errors import InputError
from tracer.ir.graph import Value
from tracer.public.shapes import Shape, shape_of
from tracer.public.values import attributes_of, value_of
from tracer.render.causes import cause_text
from tracer.render.names import DisplayNames
from tracer.render.style import safe
from tracer.render.words import fact_text, plural
from tracer.steps import record
from tracer.steps.record import Ref, Visit

if TYPE_CHECKING:
    from numpy.typing import NDArray

_Item = TypeVar("_Item")
_MOST_SHOWN = 40


class Listing(tuple[_Item, ...]):
    """A tuple that prints one item on a line, and not the middle of a long one."""

    __slots__ = ()

    def __repr__(self) -> str:
        half, spare = _MOST_SHOWN // 2, len(self) - _MOST_SHOWN
        if spare > 1:
            lines = [*map(repr, self[:half]), f"... {spare:,} more", *map(repr, self[-half:])]
        else:
            lines = list(map(repr, self))
        return "(" + ",\n ".join(lines) + ("," if len(self) == 1 else "") + ")"


class Quantization(NamedTuple):
    """real = scale * (stored - zero_point), for the whole tensor or each index along `axis`."""

    scale: tuple[float, ...]
    zero_point: tuple[int, ...]
    axis: int | None


class Tensor:
    """An input, a constant or an op's result. A called body reads its caller's own tensors."""

    __slots__ = ("_native", "_ref", "_views")

    def __init__(self, views: Views, ref: Ref, native: Value) -> None:
        self._views, self._ref, self._native = views, ref, native

    @property
    def id(self) -> str:
        return self._native.id

    @property
    def name(self) -> str:
        """What the file calls it, or else its id."""
        return value_name(self._native)

    @property
    def dtype(self) -> str | None:
        return self._ref.fact.dtype

    @property
    def shape(self) -> Shape | None:
        """None if the rank is not known, or it is no tensor but a list or a resource."""
        shape = self._ref.fact.shape
        return None if shape is None else shape_of(shape)

    @property
    def unknown(self) -> str | None:
        """Why the shape is not wholly known."""
        shape = self.shape
        cause = why_unknown(self._ref.fact) if shape is None or None in shape else None
        return cause_text(cause, DisplayNames()) if cause else None

    @property
    def producer(self) -> Op | None:
        """None for an input or a constant that the file has no op for."""
        visit = self._views.trace.graph.producer(self._ref)
        return self._views.op(visit) if visit else None

    @property
    def users(self) -> Listing[Op]:
        """The ops that read it. That includes an op whose body reads it or returns it."""
        graph = self._views.trace.graph
        visits = dict.fromkeys([*graph.readers(self._ref), *graph.capturers(self._ref)])
        return Listing(map(self._views.op, visits))

    @property
    def value(self) -> NDArray[Any] | None:
        """A new array, if constants alone fix it. A quantised tensor's is as it is stored."""
        if self._ref.origin is not None:
            return None
        self._views.require_files()
        return value_of(self._ref)

    @property
    def contents(self) -> Shape | None:
        """The elements of a small integer tensor, which may be formulas: what Shape gives."""
        fact = self._ref.fact
        if fact.contents is None or "int" not in (fact.dtype or ""):
            return None

        def size(element: object) -> dims.Dim | None:
            if not isinstance(element, int | dims.Expr):
                return None
            # A symbol that may be negative stands for an element that depends on data.
            return None if any(one.low < 0 for one in dims.symbols(element)) else element

        return shape_of(map(size, fact.contents))

    @property
    def quantization(self) -> Quantization | None:
        """Its scale and zero point, in formats that store them on the tensor. Otherwise None."""
        if (held := self._native.quantization) is None:
            return None
        self._views.require_files()
        return Quantization(tuple(held.scale), tuple(held.zero_point), held.axis)

    def __repr__(self) -> str:
        return f"<Tensor {safe(self.name)}: {_type_text(self._ref)}>"


class Op:
    """An op of the file. One in a function has an Op for each call, with that call's shapes."""

    __slots__ = ("_views", "_visit")

    def __init__(self, views: Views, visit: Visit) -> None:
        self._views, self._visit = views, visit

    @property
    def name(self) -> str:
        return self._visit.node.name

    @property
    def type(self) -> str:
        """The file's own name for what it does, such as Conv or CONV_2D."""
        return self._visit.node.op

    @property
    def module(self) -> str | None:
        """The path of the module that ran it, such as model.layers.25.mlp, if the file tells."""
        return self._visit.node.origin.module or None

    @property
    def module_class(self) -> str | None:
        return self._visit.node.origin.kind or None

    @property
    def source(self) -> str | None:
        """The author's line, such as modeling_llama.py:231."""
        return self._visit.node.origin.source or None

    @property
    def source_names(self) -> tuple[str, ...]:
        """What it was called before conversion. An op that was fused has several names."""
        return self._visit.node.origin.names

    @property
    def attributes(self) -> dict[str, Any]:
        """The attributes that the file states, as a new dict. A tensor among them is an array."""
        return attributes_of(self._visit.node, self._views.require_files)

    @property
    def inputs(self) -> Listing[Tensor | None]:
        """None stands for an optional input that is left out."""
        pairs = zip(self._visit.inputs, self._visit.node.inputs)
        tensor = self._views.tensor
        return Listing([tensor(ref, value) if ref and value else None for ref, value in pairs])

    @property
    def outputs(self) -> Listing[Tensor]:
        return self._views.tensors(self._visit.outputs, self._visit.node.outputs)

    @property
    def bodies(self) -> Listing[Body]:
        """What a call, a branch or a loop runs. An arm that cannot be taken is not among them."""
        return Listing(map(self._views.body, self._visit.bodies))

    @property
    def parent(self) -> Op | None:
        """The op in whose body it is."""
        return self._views.op(self._visit.parent) if self._visit.parent else None

    def __repr__(self) -> str:
        results = ", ".join([_type_text(ref) for ref in self._visit.outputs if ref])
        return f"<Op {safe(self.type)} {safe(self.name)}{f' -> {results}' * bool(results)}>"


@dataclass(frozen=True, slots=True, repr=False)
class Body:
    """A graph that an op runs: a function, an arm of a branch, or the body of a loop."""

    name: str
    inputs: Listing[Tensor]
    ops: Listing[Op]
    outputs: Listing[Tensor]

    def __repr__(self) -> str:
        return f"<Body {safe(self.name)}: {plural(len(self.ops), 'op')}>"


class Views:
    """Keeps one Op for each visit and one Tensor for each tensor, so that they work as keys."""

    def __init__(self, report: Report, stamps: Stamps) -> None:
        self.trace, self._stamps = report.trace, stamps
        self._ops: dict[Visit, Op] = {}
        self._tensors: dict[Ref, Tensor] = {}

    def op(self, visit: Visit) -> Op:
        return self._ops.get(visit) or self._ops.setdefault(visit, Op(self, visit))

    def tensor(self, ref: Ref, seen_as: Value) -> Tensor:
        """The Tensor for a ref. A value that a loop carries has no name, so it takes `seen_as`."""
        if ref not in self._tensors:
            self._tensors[ref] = Tensor(self, ref, ref.value or seen_as)
        return self._tensors[ref]

    def tensors(
        self, refs: Iterable[Ref | None], values: Iterable[Value | None]
    ) -> Listing[Tensor]:
        return Listing([self.tensor(ref, one) for ref, one in zip(refs, values) if ref and one])

    def body(self, body: record.TracedBody) -> Body:
        graph = body.graph
        # The model's own inputs include the results that the user feeds.
        named = [ref.native for ref in body.inputs] if body is self.trace.main else graph.inputs
        inputs, outputs = (
            self.tensors(body.inputs, named),
            self.tensors(body.outputs, graph.outputs),
        )
        return Body(graph.name, inputs, Listing(map(self.op, body.visits)), outputs)

    def require_files(self) -> None:
        """Refuses to read a mapped file that has changed: if it is shorter, reading would crash."""
        if changed := overwritten(self._stamps):
            raise InputError(
                f"{changed[0]} has changed since it was traced: trace it again, "
                "or trace what tracer.load gives, which is a copy"
            )


def _type_text(ref: Ref) -> str:
    dtype, text = ref.fact.dtype, fact_text(ref.fact)
    has_dtype = ref.fact.held is not None or dtype == text
    return text if has_dtype or dtype is None else f"{safe(dtype)} {text}"
