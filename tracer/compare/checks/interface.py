"""Checks the inputs and outputs themselves: their shapes and their order."""

from __future__ import annotations

from collections.abc import Sequence

from tracer.compare.arrays.arrangements import as_is
from tracer.compare.conditions import MovedPorts, PortRole
from tracer.compare.details import InputShapes, ShapePair
from tracer.compare.pairing.plans import Interfaces, PairingPlan
from tracer.compare.pairing.ports import Axes
from tracer.compare.pairing.sizing import TracePair
from tracer.compare.record import Arrangement, PortPair, Reason
from tracer.compare.regions.ledger import Ledger, LedgerEntry
from tracer.compare.steps.layers import fixed_shape
from tracer.facts.fact import Fact
from tracer.steps.record import Visit


def input_ports(interfaces: Interfaces, plan: PairingPlan, sized: TracePair) -> list[PortPair]:
    ports = []
    for i, j, basis in plan.pairs:
        ours = None if i is None else sized.before.main.inputs[i]
        theirs = None if j is None else sized.after.main.inputs[j]
        port = PortPair(ours, theirs, None, basis, (i, j))
        port.shapes = _stated_shapes(port, interfaces.inputs)
        port.is_state = i in interfaces.kept[0], j in interfaces.kept[1]
        if ours and theirs and ours.fact.size is not None and ours.fact.size == theirs.fact.size:
            if i in plan.axes:
                port.arrangement = _arrangement(
                    fixed_shape(ours), fixed_shape(theirs), plan.axes[i]
                )
                port.frozen = _frozen_axes(port, plan.axes[i])
            else:
                port.arrangement = as_is(fixed_shape(ours), fixed_shape(theirs))
        ports.append(port)
    return ports


def _stated_shapes(port: PortPair, facts: Sequence[Sequence[Fact]]) -> ShapePair:
    ours, theirs = (
        side[at].shape if at is not None and at < len(side) else None
        for at, side in zip(port.positions, facts)
    )
    return ours, theirs


def _arrangement(before: tuple[int, ...], after: tuple[int, ...], axes: Axes) -> Arrangement:
    kept = [axis for axis in axes if axis is not None]
    dropped = [axis for axis in range(len(before)) if axis not in kept]
    return Arrangement(before, (*dropped, *kept), after)


def _frozen_axes(port: PortPair, axes: Axes) -> list[int]:
    theirs = dict(zip(axes, port.shapes[1] or ()))
    return [
        axis
        for axis, size in enumerate(port.shapes[0] or ())
        if not isinstance(size, int) and isinstance(theirs.get(axis), int)
    ]


def check_interface(
    ledger: Ledger,
    interfaces: Interfaces,
    plan: PairingPlan,
    inputs: list[PortPair],
    outputs: list[PortPair],
) -> None:
    """Gives the ports the shapes to show, and reports inputs whose shapes do not fit."""
    for port in outputs:
        port.shapes = _stated_shapes(port, interfaces.outputs)

    if interfaces.is_user_sized:  # AFTER's symbols would stand beside the user's numbers
        for port in (*inputs, *outputs):
            if port.after and not all(isinstance(size, int) for size in port.shapes[1] or ()):
                port.shapes = port.shapes[0], port.after.fact.shape
    for port in inputs:
        i, j = port.positions
        if i is not None and j is not None and interfaces.misfits(plan, i, j):
            ledger.claim().faults.append(Reason("input-shape", InputShapes(port.shapes)))


def check_places(ledger: Ledger, inputs: Sequence[PortPair], outputs: Sequence[PortPair]) -> None:
    """A caller may go by position, so inputs or outputs in another order are a condition."""
    for role, ports in by_role(inputs, outputs):
        both = [port for port in ports if port.before and port.after and not any(port.is_state)]
        order = sorted(both, key=lambda port: port.positions[1] or 0)
        moved = [port for port, old in zip(order, both) if port is not old]
        if places := [(port.before, port.positions[1]) for port in moved if port.before]:
            ledger.conditions.append(MovedPorts(role, places))


def by_role(
    inputs: Sequence[PortPair], outputs: Sequence[PortPair]
) -> list[tuple[PortRole, Sequence[PortPair]]]:
    return [("input", inputs), ("output", outputs)]


def entry_at(ledger: Ledger, side: int, site: Visit | None) -> LedgerEntry:
    """The entry that has a native op, or else a new one."""
    ops = (op for op in ledger.flows[side].ops if op.site is site and op in ledger.owner)
    return next((ledger.owner[op] for op in ops), None) or ledger.claim()


def check_effects(ledger: Ledger) -> None:
    """Ops that only change state, and that no check reached, are undecided."""
    effects = [[op for op in flow.effects if op not in ledger.owner] for flow in ledger.flows]
    if any(effects):
        old, new = (ops[0] if ops else None for ops in effects)
        ledger.claim(*effects).doubts.append(Reason.between("not-modelled", old, new))
