"""Finds an op's constraints on types by asking a loader, for formats that have no registry.

A *state* is a type for each of an op's tensors. The search starts from sound states, and every
doubt counts as acceptance, so a table may say too little but not too much.
"""

from functools import cache
from itertools import combinations

from tests.schemas.spelling import line
from tracer.dialects.loaders import PROBED_TYPES
from tracer.ir.dtypes import FLOATS

TYPES = sorted(PROBED_TYPES)


def accepted_states(seeds, accepts, *, is_deep=True):
    """Changes one tensor, then several of one type, and then one more."""
    accepts = cache(accepts)

    def changed(state, groups):
        tried = (
            tuple(dtype if place in group else old for place, old in enumerate(state))
            for group in groups
            for dtype in TYPES
        )
        return set(filter(accepts, tried))

    found = set()
    for seed in filter(accepts, seeds):
        singles = [(place,) for place in range(len(seed))]
        near = changed(seed, singles)
        bound = [n for n in range(len(seed)) if all(state[n] == seed[n] for state in near)]
        groups = set()
        for dtype in set(seed):
            groups.add(tuple(n for n, one in enumerate(seed) if one == dtype))
            alike = [n for n in bound if seed[n] == dtype]
            sizes = range(2, len(alike) + 1) if len(alike) < 6 else [len(alike) - 1, len(alike)]
            groups.update(group for size in sizes for group in combinations(alike, size))
        far = changed(seed, groups) - near
        found |= near | far
        for state in far if is_deep else ():
            if {"float16", "int8", "int16", "int32"} & (set(state) - set(seed)):
                found |= changed(state, singles)
    return found


def row(op, since, states, names=None, *, is_variadic=False, is_open=lambda allowed: False):
    """The line for accepted states, each a pair of the operands' types and the results'.

    `is_open` picks the sets of types that the loader's answers do not bound.
    """
    counts = [max(len(state[side]) for state in states) for side in (0, 1)]
    columns = [
        [state[side][n] if n < len(state[side]) else None for state in states]
        for side in (0, 1)
        for n in range(counts[side])
    ]
    variables, types, ports = [], {}, []
    for column in columns:
        allowed = set(column) - {None}
        if len(allowed) == 1 and not is_open(allowed):
            ports.append(*allowed)
            continue
        twins = (
            name
            for name, other in variables
            if all(one in (None, two) for one, two in zip(column, other))
        )
        ports.append(next(twins, None) or "TUVWXYZABCDEFGH"[len(variables)])
        if ports[-1] not in types:
            variables.append((ports[-1], column))
            types[ports[-1]] = None if is_open(allowed) or allowed == PROBED_TYPES else allowed
    names = names or [""] * counts[0]
    inputs = [f"{name}:{port}" for name, port in zip(names, ports)]
    if is_variadic and len(set(inputs)) == 1:
        inputs = [inputs[0] + "+"]
    return line(op, since, inputs, [f":{port}" for port in ports[counts[0] :]], types)


def is_for_kernels(allowed):
    """Which types of data a runtime has kernels for is no question of the format."""
    return not FLOATS.isdisjoint(allowed)
