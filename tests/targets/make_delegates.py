"""Writes the rows of LiteRT's delegates by probing them. `make tables` runs it."""

from functools import cache

import numpy as np

from tests.dialects.tflite.building import ints
from tests.targets import rows
from tests.targets.delegates import DELEGATES, RELEASE, outcomes
from tests.targets.runtimes import ask
from tests.targets.tflite_probes import TEMPLATES, Net, each_axis

# Where the usual probe is outside a limit that has nothing to do with types.
_BUILDS = {
    "LEAKY_RELU": lambda n, t: n.op([n.x(t)], t, alpha=0.5),
    "ONE_HOT": lambda n, i, t: n.op(
        [n.x(i, [2]), ints(3), n.stored(t, 1), n.stored(t, 0)], t, axis=-1
    ),
    "PADV2": lambda n, t, i: n.op([n.x(t), each_axis(n, i, 0, 1), n.stored(t, 1)], t),
    "PRELU": lambda n, t: n.op([n.x(t), n.stored(t, np.ones(2))], t),
    "TOPK_V2": lambda n, t, i, o: n.op([n.x(t, (2, 8)), n.stored(i, 3)], t, o),
    "RESHAPE": lambda n, t: n.op([n.x(t), ints([4, -1])], t),
}
_VERSIONS = range(1, 25)


def _net(op, signature):
    net = Net(op)
    _BUILDS.get(op, TEMPLATES[op].build)(net, *signature)
    return net


def _plainest(signatures):
    return max(signatures, key=lambda one: 2 * one.count("float32") + one.count("int32"))


@cache
def _shapes(op):
    return _net(op, _plainest(TEMPLATES[op].signatures)).sized()


def probe(op, signature, version=None):
    net = _net(op, signature)
    net.sized(_shapes(op))
    net.graph.model.operatorCodes[0].version = version or net.graph.model.operatorCodes[0].version
    return f"{op} {signature}", net.graph.file(), net.feeds


@cache
def sound_probes(step=1):
    """By op and signature. Those that crash a builtin kernel would only restart the GPU."""
    asked = [(op, one) for op in TEMPLATES for one in TEMPLATES[op].signatures][::step]
    cases = [probe(*one) for one in asked]
    replies = ask(None, [("litert_run", model, feeds) for _, model, feeds in cases])
    return {key: case for key, case, r in zip(asked, cases, replies) if r.error != "crashed"}


def _taken(target, cases):
    found = outcomes(target, list(cases.values()))
    return [key for key, outcome in zip(cases, found) if outcome.verdict == "runs"]


def kernels_of(target):
    signatures = {}
    for op, signature in _taken(target, sound_probes()):
        signatures.setdefault(op, []).append(signature)
    asked = [(op, _plainest(each), one) for op, each in signatures.items() for one in _VERSIONS]
    last = {op: version for op, _, version in _taken(target, {one: probe(*one) for one in asked})}
    for op, each in signatures.items():
        for signature in each:
            yield op, (1, last[op]), tuple(zip(TEMPLATES[op].places, signature)), ()


def main():
    for target in DELEGATES:
        lines = rows.lines({one: [RELEASE] for one in kernels_of(target)}, [RELEASE])
        rows.write(target.replace("-", "_"), "tests/targets/make_delegates.py", lines)


if __name__ == "__main__":
    main()
