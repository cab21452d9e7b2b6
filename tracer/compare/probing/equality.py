"""Decides whether a tensor of each model is the same function of the tensors matched so far.

It compares them on the first probe. If they agree and one probe is not enough to tell, it searches
for other values on which they differ.
"""

from __future__ import annotations

from collections import Counter

from tracer.compare.conditions import Condition
from tracer.compare.probing.cone_pair import ConePair, typed
from tracer.compare.probing.probed_model import Cone, ProbedModel
from tracer.compare.probing.probes import Probes
from tracer.compare.probing.questions import EqualityResult, Question, TensorLink
from tracer.meanings.meaning import Array
from tracer.steps.record import Ref

_MOST_OPENED = 12


class EqualityTester:
    """Answers questions about pairs of tensors, and keeps the links between matched ones."""

    def __init__(
        self, before: ProbedModel, after: ProbedModel, probes: Probes, conditions: list[Condition]
    ) -> None:
        """The conditions that an answer of "same" depends on are added to `conditions`."""
        self.before, self.after, self.probes = before, after, probes
        self.links: dict[Ref, TensorLink] = {}
        self.link_counts = Counter[Ref]()  # how many links each tensor of BEFORE has
        self._conditions = conditions

    def link(self, ref: Ref, link: TensorLink) -> None:
        """From now on, AFTER's tensor gets its value from BEFORE, and cones stop at it."""

        def value() -> Array | None:
            array = self.before.value(link.before)
            return None if array is None else typed(ref, link.make(array))

        if old := self.links.get(ref):
            self.link_counts[old.before] -= 1
        self.link_counts[link.before] += 1
        self.links[ref], self.after.given[ref] = link, value
        self.after.values.pop(ref, None)
        self.after.cuts.add(ref)
        self.before.cuts.add(link.before)

    def unlink(self, ref: Ref, old: TensorLink | None, was_cut: bool) -> None:
        """Undoes the last `link` of a tensor.

        `old` and `was_cut` say how things were until then.
        """
        link = self.links.pop(ref)
        self.link_counts[link.before] -= 1
        del self.after.given[ref]
        self.after.values.pop(ref, None)
        self.after.cuts.discard(ref)
        if not was_cut:
            self.before.cuts.discard(link.before)
        if old:
            self.link(ref, old)

    def answer(self, question: Question) -> EqualityResult:
        from tracer.compare.probing.search import DifferenceSearch, needs_no_search

        ours, theirs = self.before.value(question.before), self.after.value(question.after)
        if ours is None or theirs is None:
            link = self.links.get(question.after)
            is_linked = link is not None and link.before is question.before
            return EqualityResult("same" if is_linked else "undecided")
        pair = self.pair(self.cones(question))
        found = pair.compare_results(question, pair.first_leaves(), (ours, theirs))
        if found.status != "same" or not ours.size or needs_no_search(pair, question, self.probes):
            return found
        search = DifferenceSearch(pair, self.probes)
        if difference := search.difference(question):
            return difference
        self._conditions += search.conditions
        return found

    def pair(self, cones: tuple[Cone, Cone]) -> ConePair:
        return ConePair((self.before, self.after), self.links, cones)

    def cones(self, question: Question) -> tuple[Cone, Cone]:
        """The cones of both tensors, extended backwards if that gives them the same leaves."""
        before, after, links, opened = self.before, self.after, self.links, set[Ref]()
        first = None
        for _ in range(_MOST_OPENED):
            ours = before.cone(question.before, lambda r: r in before.cuts and r not in opened)
            theirs = after.cone(
                question.after, lambda r: r in links and links[r].before not in opened
            )
            first = first or (ours, theirs)
            lone = {*ours.leaves} ^ {links[ref].before for ref in theirs.leaves if ref in links}
            if not lone:
                return ours, theirs
            if not (lone := lone - before.sources - {*before.flow.inputs}):
                break
            opened.add(max(lone, key=lambda ref: before.flow.graph.place[before.flow.maker[ref]]))
        assert first is not None
        return first
