"""A trace or a comparison as a Graphviz drawing. Every mark is in words as well as in colour."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from textwrap import wrap
from typing import NamedTuple

import graphviz

from tracer.analyses.browsing.outline import Group, Item, Outline
from tracer.analyses.browsing.weights import weights_of
from tracer.analyses.browsing.wiring import Edge, Wiring
from tracer.analyses.parameters import is_parameter
from tracer.analyses.report import Report
from tracer.engine.record import Trace
from tracer.render.browser.sheet import NAMES, basis_mark, name_of
from tracer.render.findings.telling import errors_first, tell
from tracer.render.ink import elided, safe
from tracer.render.words import contents_text, fact_text, plural, shape_text
from tracer.steps.record import Ref, Visit

# A fill and a border for each mark.
_COLOURS = {
    "": ("#f3f5f9", "#7d8799"),
    "end": ("#ffffff", "#23272f"),
    "error": ("#ffdfe2", "#c41e3a"),
    "warning": ("#fff1c9", "#a87400"),
    "same": ("#e6f4e1", "#4d8f41"),
    "rewritten": ("#e3efff", "#3b78c9"),
    "different": ("#ffdfe2", "#c41e3a"),
    "undecided": ("#fff1c9", "#a87400"),
}
# With these, 1,292 ops of a Swin transformer are laid out in 2 s, and without them not in 30.
_HASTY, _MOST_CAREFUL = {"nslimit": "1", "mclimit": "0.1", "splines": "line"}, 300
_ENTITY = re.compile(r"&(?=#?\w*;)")
_FONT = "Helvetica"
_WIDEST, _MOST_LINES = 44, 8  # of a label


class Mark(NamedTuple):
    kind: str
    text: str


def model_drawing(report: Report, wiring: Wiring, part: Collection[Visit]) -> graphviz.Digraph:
    marks: dict[Visit, Mark] = {}
    for finding in errors_first(report.findings):
        sites = [site for site in (finding.site, *finding.details.get("repeats", ())) if site]
        if finding.severity != "note" and any(site in part for site in sites):
            said = tell(report, finding, NAMES).headline
            said = said.removeprefix(NAMES.in_full(sites[0])).lstrip(": ")
            for site in sites:
                text = said if site is finding.site else finding.code
                marks.setdefault(site, Mark(finding.severity, f"{finding.severity}: {text}"))
    trace = report.trace
    title = f"{trace.model.name}  {trace.model.description}"
    if trace.assumed:
        title += "; ~ rests on assumed constants"
    if trace.adopted:
        title += "; * is the shape that the file stores"
    drawing = blank(title, len(part))
    Pen(wiring, part, marks, "n").draw(drawing)
    return drawing


def blank(title: str, ops: int) -> graphviz.Digraph:
    font = {"fontname": _FONT, "fontsize": "11"}
    return graphviz.Digraph(
        graph_attr={"label": label(title), "labelloc": "t", "ranksep": "0.25", "pad": "0.2", **font}
        | (_HASTY if ops > _MOST_CAREFUL else {"nslimit": "10"}),
        node_attr={"shape": "box", "style": "filled,rounded", "height": "0.3", **font},
        edge_attr={"color": "#7d8799", "arrowsize": "0.7", **font, "fontsize": "10"},
    )


def label(*lines: str) -> str:
    """Lines of text in which Graphviz finds no escape, entity or HTML."""
    # Its SVG writer passes on whatever looks like an entity, even one that XML does not have.
    texts = [_ENTITY.sub("&\N{ZERO WIDTH SPACE}", safe(line)) for line in lines if line]
    texts = [graphviz.escape(text.replace("&", "&amp;")) for text in texts]
    text: str = graphviz.nohtml("\\n".join(texts))
    return text


class Pen:
    """Draws a part of one model."""

    def __init__(
        self, wiring: Wiring, part: Collection[Visit], marks: Mapping[Visit, Mark], prefix: str
    ) -> None:
        self._wiring, self._part, self._marks, self._prefix = wiring, part, marks, prefix
        self._outline = Outline(wiring, finds_repeats=False)
        self._wanted = self._outline.holding(part)
        self.left_out: Collection[Visit] = ()  # ops that are not drawn, and not missed
        self._clusters: dict[object, int] = {}

    def id(self, visit: Visit) -> str:
        return f"{self._prefix}{self._wiring.places[visit]}"

    def draw(self, drawing: graphviz.Digraph) -> None:
        self._items(drawing, self._outline.items, "", 0)
        for visit in self._wiring.visits:
            if visit in self._part:
                self._edges(drawing, visit)

    def _items(self, graph: graphviz.Digraph, items: Iterable[Item], scope: str, up: int) -> None:
        for item in items:
            if item not in self._wanted:
                continue
            if isinstance(item, Visit):
                self._op(graph, item, scope)
                continue
            if item.kind == "op" and item.first in self._part:
                self._op(graph, item.first, scope)
            if self._wanted.isdisjoint(item.items):
                continue
            # Graphviz joins clusters of one name, so a scope that is entered twice is one box.
            key = (up, item.label) if item.kind == "scope" else item
            number = self._clusters.setdefault(key, len(self._clusters) + 1)
            with graph.subgraph(name=f"cluster_{self._prefix}{number}") as cluster:
                style = "rounded" if item.kind == "scope" else "rounded,dashed"
                title = label(elided(_cluster_title(item, scope), _WIDEST))
                cluster.attr(label=title, labeljust="l", style=style, color="#b9c0cc")
                inner = f"{item.label}/" if item.kind == "scope" else scope
                self._items(cluster, item.items, inner, number)

    def _op(self, graph: graphviz.Digraph, visit: Visit, scope: str) -> None:
        node, mark = visit.node, self._marks.get(visit, Mark("", ""))
        name = name_of(node)
        lines = [node.op, elided(name.replace(safe(scope), "", 1) or name, _WIDEST)]
        constants = [weight.constant for weight in weights_of(visit)]
        if weights := [one for one in constants if len(one.shape) > 1 and is_parameter(one)]:
            lines.append(elided(f"weight {shape_text(weights[0].shape)}", _WIDEST))
        lines += wrap(mark.text, _WIDEST, max_lines=_MOST_LINES, placeholder=" ...")
        fill, border = _COLOURS[mark.kind or ("" if node.dialect else "end")]
        weight = "2.5" if mark.kind in ("error", "different") else "1"
        style = {"fillcolor": fill, "color": border, "penwidth": weight}
        graph.node(self.id(visit), label(*lines), tooltip=label(node.name), **style)

    def _edges(self, graph: graphviz.Digraph, visit: Visit) -> None:
        wiring, part, here = self._wiring, self._part, self.id(visit)
        above = [edge for edge in dict.fromkeys(wiring.producers(visit)) if edge.end]
        results = [ref for body in visit.bodies for ref in body.outputs]
        above += [Edge(ref, ref.visit) for ref in results if ref.visit in wiring.places]
        for ref, end in above:
            if end and end in part:
                style = "dashed" if end.parent is visit or end is visit.parent else None
                graph.edge(self.id(end), here, _edge_label(wiring.trace, ref), style=style)
        if len(part) < len(wiring.visits):
            cut = [e for e in above if e.end not in part and e.end not in self.left_out]
            self._stub(graph, cut, f"{here}_in", here)
            below = [edge for edge in wiring.consumers(visit) if edge.end not in part]
            self._stub(graph, below, here, f"{here}_out")

    def _stub(self, graph: graphviz.Digraph, cut: Sequence[Edge], tail: str, head: str) -> None:
        """Stands for the neighbours that lie outside the part."""
        if not cut:
            return
        stub = max(tail, head, key=len)  # it has the op's id and a suffix
        text = plural(len({edge.end for edge in cut}), "more op")
        graph.node(stub, text, shape="plaintext", style="", fontcolor="#7d8799")
        is_one = len({edge.ref for edge in cut}) == 1
        shape = _edge_label(self._wiring.trace, cut[0].ref) if is_one else None
        graph.edge(tail, head, shape, style="dotted")


def _edge_label(trace: Trace, ref: Ref) -> str:
    fact = ref.fact
    contents = contents_text(fact)
    text = f"{fact_text(fact)} = {contents}" if contents else fact_text(fact)
    return label(f" {basis_mark(trace, ref)}{elided(text, 2 * _WIDEST)} ")


def _cluster_title(group: Group, scope: str) -> str:
    if group.kind == "op":
        return f"in {NAMES.op(group.first)}"
    return group.label.removeprefix(scope)
