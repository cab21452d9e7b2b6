"""Checks a traced model against a target's table."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from functools import cache

from tracer import dims
from tracer.engine.record import Trace
from tracer.ir.graph import Demands, Node
from tracer.steps.record import Visit
from tracer.targets.answer import DelegateSplit, FixedSizeAnswer, Problem, TargetAnswer
from tracer.targets.faults import OpChecker, TargetFault, rule_faults, worst_fault
from tracer.targets.op_list import matches, ops_in_untaken_branches, ops_of
from tracer.targets.ops import TargetOp
from tracer.targets.partitions import partitions, taken_ops
from tracer.targets.registry import release_named
from tracer.targets.sizing import at_fixed_sizes, share_of_macs, size_arithmetic
from tracer.targets.target import Delegate, ProblemKind, Release, Rules

LocatedFault = tuple[Visit | None, TargetFault]  # the op is None for a fault of the file


def check(trace: Trace, release: Release) -> TargetAnswer:
    """Whether the traced model runs on the target; and if not, whether fixed sizes would help."""
    if trace.model.format not in release.target.formats:
        return TargetAnswer(release, fits_format=False)
    demands = trace.model.demands()
    answer = _Check(trace, release, demands).answer()
    verdict = answer.verdict
    affected = [one.visit for one in answer.problems if one.visit and one.outcome == verdict]
    may_help = any(map(_may_depend_on_sizes, answer.problems)) and not trace.errors
    if may_help and (fixed := at_fixed_sizes(trace, demands)):
        inputs, retraced = fixed
        exported = demands._replace(sizes={})  # a new export stores the traced shapes
        then = _Check(retraced, release, exported, size_arithmetic(retraced)).answer()
        left = {(one.visit.node, one.outcome) for one in then.problems if one.visit}
        cured = [visit for visit in affected if (visit.node, verdict) not in left]
        answer.fixed_sizes = FixedSizeAnswer(inputs, cured, then) if cured else None
    return answer


def failing(trace: Trace, target: str, *kinds: ProblemKind) -> list[Problem]:
    """The model's problems of these kinds on "NAME[@VERSION]". With no kind, all its problems."""
    release = release_named(target)
    if trace.model.format not in release.target.formats:
        return []
    problems = _Check(trace, release, trace.model.demands()).answer().problems
    return [one for one in problems if not kinds or one.kind in kinds]


class _Check:
    """One check of one trace against one release."""

    def __init__(
        self,
        trace: Trace,
        release: Release,
        demands: Demands,
        folded: Collection[Node] = (),
        delegated: Collection[Node] = (),
    ) -> None:
        """The `folded` nodes count as constants. A delegate runs the `delegated` nodes, so this
        target only has to load them.
        """
        self.trace, self.release, self.target = trace, release, release.target
        self.demands, self.folded, self.delegated = demands, folded, delegated
        self.op_checker = OpChecker(release)
        self.ops = ops_of(trace, self.target, demands, folded, delegated)

    def answer(self) -> TargetAnswer:
        answer, target = TargetAnswer(self.release), self.target
        faults = self._file_faults()
        if target.delegate:
            answer.problems = self._problems(faults)
            self._delegate(target.delegate, answer)
        else:
            faults += self._op_faults()
            answer.problems = self._problems(faults)
            failing_releases = 0
            for _, fault in faults:
                failing_releases |= fault.releases if fault.is_certain else 0
            answer.least = target.first(~failing_releases) if len(target.releases) > 1 else None
        if target.registration:
            listed = {op.key for op in self.ops} | {name for name, _ in self.demands.ops}
            names = [name for name in listed if target.kernels.of(name)]
            answer.registrations = sorted(map(target.registration, names))
        if target.arena_alignment:
            from tracer.targets.arena import arena_bytes

            answer.arena_bytes = arena_bytes(self.trace, self.demands, target.arena_alignment)
        return answer

    def _file_faults(self) -> list[LocatedFault]:
        found: list[LocatedFault] = []
        if (missing := self.trace.model.missing_files) and not self.target.delegate:
            reason = f"it loads only with {missing[0]}, which is missing"
            found.append(
                (None, TargetFault(ProblemKind.FILE, reason, self.target.bits(), is_certain=False))
            )
        for number, most, releases, reason in self.target.file_limits:
            if (value := self.demands.numbers.get(number, 0)) > most:
                reason = reason or f"its {number} is {value}; it takes at most {most}"
                found.append(
                    (None, TargetFault(ProblemKind.FILE, reason, self.target.bits(releases)))
                )
        return found

    def _op_faults(self) -> list[LocatedFault]:
        """The faults of all ops, for a target that is not a delegate."""
        target, trace = self.target, self.trace
        found = list(self._errors())
        for op in self.ops:
            for fault in self.op_checker.faults(op):
                if op.runs is None and fault.is_certain and fault.kind not in target.at_load:
                    reason = f"{fault.reason}; it fails if its branch is taken"
                    fault = fault._replace(reason=reason, is_certain=False)
                found.append((op.visit, fault))
        for op in ops_in_untaken_branches(trace, target, self.demands):
            found += [(op.visit, f) for f in self.op_checker.faults(op) if f.kind in target.at_load]
        return [*found, *self._delegated_op_faults(), *self._unused_op_faults()]

    def _errors(self) -> Iterator[LocatedFault]:
        """The model's own errors, as faults on this target."""
        target, always = self.target, self.target.bits()
        invalid = TargetFault(
            ProblemKind.INVALID, "the model has an error here", always, target.infers_shapes
        )
        uncertain = f"{invalid.reason}, which it may run to wrong numbers"
        unchecked = Rules(target.unchecked, target)
        ops = {op.visit: op for op in self.ops if unchecked.of(op.key)} if self.trace.errors else {}
        for error in self.trace.errors:
            if error.is_refusal:
                yield error.site, TargetFault(ProblemKind.INVALID, "the model is not valid", always)
                continue
            lenient = 0
            if op := error.site and ops.get(error.site):
                for limit, releases in unchecked.of(op.key):
                    lenient |= 0 if limit(op) else releases
            yield error.site, invalid._replace(releases=always & ~lenient)
            yield error.site, TargetFault(ProblemKind.INVALID, uncertain, lenient, is_certain=False)

    def _delegated_op_faults(self) -> Iterator[LocatedFault]:
        """The loader needs to know an op and its version even if a delegate runs it."""

        @cache
        def faults(name: str, version: int, is_custom: bool) -> list[TargetFault]:
            found = self.op_checker.name_and_version_faults(name, version, is_custom)
            return [one for one in found if one.releases and one.kind in self.target.at_load]

        for visit in self.trace.visits() if self.delegated else ():
            if (node := visit.node) in self.delegated and (key := self.target.key(node)):
                for fault in faults(key, node.version, node.extension is not None):
                    yield visit, fault

    def _unused_op_faults(self) -> Iterator[LocatedFault]:
        """The loader also needs to know each op that the file lists and does not use."""
        met = {(visit.node.op, visit.node.version) for visit in self.trace.visits()}
        for name, version in dict.fromkeys(self.demands.ops):
            for fault in (
                ()
                if (name, version) in met
                else self.op_checker.name_and_version_faults(name, version)
            ):
                if fault.kind in self.target.at_load:
                    reason = f"the file also lists {name}: {fault.reason}"
                    yield None, fault._replace(reason=reason)

    def _problems(self, faults: Sequence[LocatedFault]) -> list[Problem]:
        """The worst fault of each op in this release, and every fault of the file."""
        by_place: dict[object, tuple[Visit | None, list[TargetFault]]] = {}
        for visit, fault in faults:
            place = visit.node if visit else fault.reason.partition(";")[0]
            by_place.setdefault(place, (visit, []))[1].append(fault)
        problems = []
        for visit, own in by_place.values():
            if shown := worst_fault(own, self.release.bit):
                failing_releases = self.release.bit - 1
                for fault in own:
                    failing_releases |= (
                        fault.releases if fault.is_certain or not shown.is_certain else 0
                    )
                cured_in = self.target.first(~failing_releases)
                problem = Problem(visit, "refused", shown.kind, shown.reason, cured_in)
                problems.append(
                    problem if shown.is_certain else problem._replace(outcome="unknown")
                )
        return problems

    def _delegate(self, delegate: Delegate, answer: TargetAnswer) -> None:
        """Divides the ops between the delegate and its host, and adds the problems of both."""
        bit, target = self.release.bit, self.target
        faults = {op: self.op_checker.worst_fault(op) for op in self.ops}
        top = [op for op in self.ops if op.visit.parent is None]
        unpacks = Rules(delegate.unpacks, target)
        unpackers = {op for op in top if matches(unpacks, op)}
        supported = {op for op in top if op not in unpackers and not _is_certain(faults[op])}
        read = {value for op in supported for value in op.node.inputs}
        for op in top:
            if op.key in delegate.handles and read.isdisjoint(op.node.outputs):
                faults[op] = TargetFault(ProblemKind.LIMIT, "the ops that use it fall back", bit)
                supported.discard(op)
        taken = taken_ops(top, supported, unpackers, delegate)
        required, if_taken = (
            Rules(delegate.required, target),
            Rules(delegate.required_if_taken, target),
        )
        fatal: list[LocatedFault] = [
            (op.visit, f) for op in self.ops for f in rule_faults(required, op)
        ]
        fatal += [(op.visit, f) for op in top if op in taken for f in rule_faults(if_taken, op)]
        answer.problems += self._problems(fatal)
        # The host does not run an op in a body if the delegate takes that op, or the op that holds
        # the body.
        delegated = {*self.delegated, *[op.node for op in taken]}
        inner = [op for op in self.ops if op.visit.parent]
        delegated |= {op.node for op in inner if op.visit.top.node in delegated or not faults[op]}
        host = _Check(
            self.trace, release_named(delegate.host), self.demands, self.folded, delegated
        )
        reported = set(answer.problems)  # the host may report the same problem
        answer.problems += [
            one
            for one in host.answer().problems
            if one.outcome != "falls-back" and one not in reported
        ]
        placed = {one.visit.node for one in answer.problems if one.visit}
        for op in top:
            fault = None if op in unpackers else faults[op]
            if op.node not in placed and (op not in taken or fault):
                answer.problems.append(_fallback_problem(op, fault, op in unpackers, delegate))
        parts = partitions(top, taken, delegate)
        share, sizes = share_of_macs(self.trace, self.demands, self.ops, taken)
        taken_parts = sum(part[0] in taken for part in parts)
        answer.split = DelegateSplit(len(top), len(parts), taken_parts, share, sizes)


def _may_depend_on_sizes(problem: Problem) -> bool:
    """Whether fixed input sizes might remove the problem.

    They remove an op that the target lacks only if it computes with sizes, and not with data.
    """
    if problem.visit is None or problem.kind is ProblemKind.LIMIT:
        return problem.visit is not None
    origins = [ref.origin for ref in problem.visit.outputs if ref]
    return any(one is None or one.kind is not dims.CauseKind.DATA for one in origins)


def _is_certain(fault: TargetFault | None) -> bool:
    return fault is not None and fault.is_certain


def _fallback_problem(
    op: TargetOp, fault: TargetFault | None, unpacks: bool, delegate: Delegate
) -> Problem:
    """The problem of an op that the delegate does not take, or may not take."""
    if fault:
        return Problem(
            op.visit, "falls-back" if fault.is_certain else "unknown", fault.kind, fault.reason
        )
    if unpacks:
        reason = "it unpacks weights, and stays behind with the ops that fall back"
    else:
        most = delegate.most_partitions
        largest = "largest partition" if most == 1 else f"{most} largest partitions"
        reason = f"supported, but the delegate takes only its {largest}"
    return Problem(op.visit, "falls-back", ProblemKind.PARTITION, reason)
