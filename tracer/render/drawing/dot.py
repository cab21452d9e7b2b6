"""Writes the boxes of one model, and the edges between them, in Graphviz's DOT language."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator
from textwrap import wrap
from typing import TypeAlias

import graphviz
from msgspec import Struct

from tracer.analyses.browsing.wiring import shown_refs
from tracer.analyses.outline.block import AUXILIARY
from tracer.engine.record import Trace
from tracer.render.drawing import labels
from tracer.render.drawing.boxes import Boxes, DrawnBox, shown
from tracer.render.drawing.labels import HUES, TEXT_COLOURS, WIDEST, Line, plain_label
from tracer.render.drawing.marks import FAULTS, PROBLEMS
from tracer.render.name_folding import grouped_ends
from tracer.render.style import elided
from tracer.render.words import contents_text, plural
from tracer.steps.record import Ref, Visit

# With these, 1,292 ops of a Swin transformer are laid out in 2 s, and without them not in 30.
_FAST_LAYOUT, _MOST_FOR_FULL_LAYOUT = {"nslimit": "1", "mclimit": "0.1", "splines": "line"}, 300
_GREY = HUES["op"]

_Edges: TypeAlias = dict[tuple[str, str, str], list[Ref]]  # by their tail, head and style
_Stubs: TypeAlias = dict[str, list[Visit]]  # the ops outside the drawing that each id stands for


class DrawingStyle(Struct, frozen=True):
    by_mark: bool = False  # every box has its mark's colour, and not its kind's
    for_page: bool = False  # boxes are links, and no tensor's contents are given


def empty_graph(boxes: int, *title: str) -> graphviz.Digraph:
    """An empty graph with our fonts and spacing. For many boxes, it asks for a faster layout."""
    font = {"fontname": "Arial", "fontsize": "11"}
    # With newrank, boxes in different frames can share a rank, and a frame may have a cycle.
    spacing = {"ranksep": "0.2", "nodesep": "0.3", "pad": "0.15", "newrank": "true"}
    return graphviz.Digraph(
        graph_attr={"label": plain_label(*title), "labelloc": "t", **spacing, **font}
        | (_FAST_LAYOUT if boxes > _MOST_FOR_FULL_LAYOUT else {"nslimit": "10"}),
        node_attr={"shape": "box", "style": "filled,rounded", "height": "0.3", **font}
        | {"margin": "0.12,0.06", "width": "0.5"},
        edge_attr={"color": _GREY, "arrowsize": "0.6", **font}
        | {"fontsize": "10", "fontcolor": TEXT_COLOURS["faint"]},
    )


def title_lines(trace: Trace) -> Iterator[str]:
    yield f"{file_name(trace)}  {trace.model.description}"
    if trace.assumed:
        yield "~ rests on assumed constants"
    if trace.adopted:
        yield "* is the shape that the file stores"


def file_name(trace: Trace) -> str:
    return os.path.basename(os.path.normpath(trace.model.name))


class DotWriter:
    """Writes one drawing of one model."""

    def __init__(
        self,
        boxes: Boxes,
        top: DrawnBox,
        style: DrawingStyle,
        part: Collection[Visit] | None = None,
        centres: Collection[Visit] = (),
    ) -> None:
        """Draws what is in `top`, or only the ops of `part`, which lie around the `centres`."""
        self.boxes, self._top, self._style, self._centres = boxes, top, style, centres
        wiring, is_whole = boxes.wiring, top is boxes.root
        ops = boxes.outline.ops_in(top.block)
        ops = [*wiring.inputs, *ops, *wiring.outputs] if is_whole else ops
        self._ops = dict.fromkeys(ops if part is None else [op for op in ops if op in part])
        self._has_auxiliary = top.is_auxiliary or not boxes.folds or part is not None
        if part is None:
            self.opened = boxes.opened(top)
            self.shown = dict.fromkeys(shown(top, self.opened, self._has_auxiliary))
        else:
            held = {box for op in part if op in boxes.of for box in boxes.of[op].lineage()}
            self.opened = {box for box in held if box.inner}
            self.shown = dict.fromkeys(box for box in shown(top, self.opened, True) if box in held)
        self._ends: dict[Visit, tuple[str, str]] = {}  # an id and a name; like ends share them
        if is_whole:
            fed = [leaf.op for leaf in boxes.outline.leaves if leaf.op and leaf.kind == "input"]
            for ends in ([*wiring.inputs, *fed], wiring.outputs):
                self._add_ends([end for end in ends if end in self._ops])
            self.shown = {box: None for box in self.shown if box.block.op not in self._ends}
        self.size = len(self.shown.keys() - self.opened) + len({*self._ends.values()})

    def _add_ends(self, ends: list[Visit]) -> None:
        tensors = {
            end: (value, ref)
            for end in ends
            for value, ref in [*zip(end.node.outputs or end.node.inputs, shown_refs(end))][:1]
            if value
        }
        pairs = list(tensors.values())
        groups = grouped_ends(pairs) if self.boxes.folds else [(None, [one]) for one in pairs]
        firsts = {value: (name, like[0][0]) for name, like in groups for value, _ in like}
        found: dict[object, tuple[str, str]] = {}
        for end, (value, _) in tensors.items():
            name, first = firsts[value]
            id = f"{self.boxes.prefix}_end{self.boxes.wiring.places[end]}"
            self._ends[end] = found.setdefault(first, (id, name or end.node.name))

    def box_of(self, op: Visit) -> DrawnBox | None:
        """The closed box or the op that stands for an op here, if any does."""
        if op not in self._ops or op not in self.boxes.of:
            return None
        own = self.boxes.of[op]
        if own in self.opened:  # the op is in a later copy, and has no twin
            within = [box for box in own.walk() if box in self.shown and box not in self.opened]
            return within[-1] if within else None
        box = next((one for one in own.lineage() if one in self.shown), None)
        return None if box in self.opened else box

    def draw(self, drawing: graphviz.Digraph) -> None:
        for (id, name), end in {named: end for end, named in self._ends.items()}.items():
            word = "input" if end.outputs else "output"
            self._node(drawing, id, labels.end_lines(word, name), word, end in self._centres, {})
        edges, stubs = self._connections()
        joined = {id for edge in edges for id in edge[:2]}
        for box in () if self._has_auxiliary else [*self.shown.keys() - self.opened]:
            if box.block.kind in AUXILIARY and box.id not in joined and not box.mark:
                del self.shown[box]  # all that read it are out of sight
        self._inside(drawing, self._top)
        self._edges(drawing, edges, stubs)

    def _inside(self, graph: graphviz.Digraph, around: DrawnBox) -> None:
        for box in filter(self.shown.__contains__, around.inner):
            if box not in self.opened:
                self._closed(graph, box)
            elif not self._is_framed(box):
                self._inside(graph, box)
            else:
                with graph.subgraph(name=f"cluster_{box.id}") as frame:
                    frame.attr(**self._frame(box))
                    self._inside(frame, box)

    def _frame(self, box: DrawnBox) -> dict[str, str]:
        title, text = labels.titles(box.block, True)
        title = f"{title}: {text}" if 0 < len(text) < WIDEST - len(title) else elided(title, WIDEST)
        is_repeat = box.block.kind == "repeat"
        return {
            "label": labels.html_label([("strong" if is_repeat else "faint", title)]),
            "labeljust": "l",
            "style": "rounded,dashed" if is_repeat else "rounded",
            "color": HUES["repeat"] if is_repeat else "#c3c9d4",
            "class": "repeat" if is_repeat else "frame",
            **self._link(box),
        }

    def _is_framed(self, box: DrawnBox) -> bool:
        """Whether an open box gets a frame. A skip or a branch is clearer from its edges alone."""
        block = box.block
        if block.kind == "repeat":
            return self.boxes.folds
        if block.parent is None:  # gathered only to be folded
            return False
        return bool(block.name) or block.kind not in ("residual", "skip", "branches", "ops")

    def _link(self, box: DrawnBox) -> dict[str, str]:
        return {"URL": f"#{box.id}"} if self._style.for_page else {}

    def _closed(self, graph: graphviz.Digraph, box: DrawnBox) -> None:
        block, mark, more = box.block, box.mark, self._link(box)
        lines, kind = list(labels.box_lines(box, self.boxes)), labels.kind_of(block)
        if mark and (self._style.by_mark or mark.kind in PROBLEMS):
            kind = mark.kind
            lines += labels.mark_lines(mark, block.op is not None)
        if block.op:
            more["tooltip"] = plain_label(block.op.node.name, str(block.op.node.origin))
        self._node(graph, box.id, lines, kind, block.op in self._centres, more)

    def _node(
        self,
        graph: graphviz.Digraph,
        id: str,
        lines: list[Line],
        kind: str,
        is_centre: bool,
        more: dict[str, str],
    ) -> None:
        hue = HUES[kind]
        fill = "#ffffff" if kind in ("input", "output") else labels.tint(hue)
        more |= {"color": hue, "fillcolor": fill}
        if is_centre:
            lines = [*lines, ("strong", "(--around)")]
            more["peripheries"] = "2"
        if is_centre or kind in FAULTS:
            more["penwidth"] = "2"
        graph.node(id, labels.html_label(lines), **more, **{"class": f"kind-{kind}"})

    def _id(self, op: Visit) -> str | None:
        if op in self._ends:
            return self._ends[op][0]
        return box.id if (box := self.box_of(op)) else None

    def _connections(self) -> tuple[_Edges, _Stubs]:
        boxes, wiring = self.boxes, self.boxes.wiring
        ids = {op: id for op in self._ops if (id := self._id(op))}
        edges: _Edges = {}
        stubs: _Stubs = {}
        for op, head in ids.items():
            for ref, maker in _read(boxes, op):
                if self._is_auxiliary(maker) or self._is_auxiliary(op):
                    continue
                if maker in self._ops:
                    tail = ids.get(maker, head)
                    if tail != head and not self._joins_copies(maker, op):
                        style = "dashed" if op is maker.parent or maker is op.parent else ""
                        edges.setdefault((tail, head, style), []).append(ref)
                else:
                    twin = boxes.of.get(maker)
                    tail = f"{twin.id if twin else head}_in"
                    stubs.setdefault(tail, []).append(maker)
                    edges.setdefault((tail, head, "dotted"), []).append(ref)
            for ref, reader in wiring.consumers(op) if len(self._ops) < len(wiring.visits) else ():
                if reader and reader not in self._ops and not self._is_auxiliary(reader):
                    stubs.setdefault(f"{head}_out", []).append(reader)
                    edges.setdefault((head, f"{head}_out", "dotted"), []).append(ref)
        return edges, stubs

    def _edges(self, graph: graphviz.Digraph, edges: _Edges, stubs: _Stubs) -> None:
        for id, ops in stubs.items():
            text = f"{'from' if id.endswith('_in') else 'to'} {self._outside_text(ops)}"
            graph.node(
                id, plain_label(text), shape="plaintext", style="", fontcolor=TEXT_COLOURS["faint"]
            )
        labelled = set()
        for (tail, head, style), refs in edges.items():
            # A tensor that fans out has its shape on the first edge only.
            text = "" if (tail, refs[0]) in labelled else self._edge_text(refs)
            lines = [f" {line} " for line in wrap(text, WIDEST - 4, break_on_hyphens=False)]
            labelled.add((tail, refs[0]))
            graph.edge(tail, head, plain_label(*lines) or None, style=style or None)

    def _is_auxiliary(self, op: Visit) -> bool:
        """Whether the drawing leaves the op out, as it does with shape arithmetic."""
        return op in self.boxes.auxiliary and not self._has_auxiliary

    def _joins_copies(self, maker: Visit, reader: Visit) -> bool:
        """Whether an edge joins two copies of a repeat, and so would point back up in the first."""
        tail, head = self.boxes.of.get(maker), self.boxes.of.get(reader)
        if tail is None or head is None or not self.boxes.is_in_later_copy(reader):
            return False
        return tail.block.start > head.block.start

    def _outside_text(self, ops: Iterable[Visit]) -> str:
        first, *others = dict.fromkeys(ops)
        name = elided(self.boxes.names.op(first), WIDEST - 12)
        return f"{name} and {plural(len(others), 'more op')}" if others else name

    def _edge_text(self, refs: Iterable[Ref]) -> str:
        texts: dict[str, None] = {}
        for ref in dict.fromkeys(refs):
            text = labels.tensor_text(self.boxes.wiring.trace, ref)
            contents = None if self._style.for_page else contents_text(ref.fact)
            texts[f"{text} = {contents}" if contents else text] = None
        first, *others = texts
        return elided(first, 2 * WIDEST) + f" and {len(others)} more" * bool(others)


def _read(boxes: Boxes, op: Visit) -> Iterator[tuple[Ref, Visit]]:
    """The tensors that an op reads, with their producers, except those that go to its bodies."""
    handed = {ref for body in op.bodies if body.visits for ref in body.inputs}
    for ref, maker in boxes.wiring.producers(op):
        if maker and ref not in handed:
            yield ref, maker
    for body in op.bodies:
        yield from ((ref, ref.made_by) for ref in body.outputs if ref.visit in boxes.wiring.places)


def model_drawing(writer: DotWriter, *title: str) -> str:
    drawing = empty_graph(writer.size, *title)
    writer.draw(drawing)
    return str(drawing.source)
