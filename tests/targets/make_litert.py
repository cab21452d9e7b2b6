"""Writes the tables of LiteRT and Micro by probing each release. `make tables` runs it.

Their registries hold only names and versions. Types and ranks are checked inside each kernel.
"""

import re
from collections import defaultdict
from functools import cache

from ai_edge_litert import schema_py_generated as schema

from tests.dialects.tflite.building import new_model
from tests.targets import rows, tflite_probes
from tests.targets.runtimes import PACKAGES, ask
from tests.targets.tflite_probes import TEMPLATES, USUAL_RANK
from tracer.formats.tflite.enums import OPERATORS

JOBS = {"litert": "litert_run", "litert-micro": "micro_run"}
_BUILTINS = [op for op in OPERATORS if op not in ("CUSTOM", "DELEGATE")]
_CUSTOM = [
    "AudioSpectrogram",
    "Mfcc",
    "NumericVerify",
    "TFLite_Detection_PostProcess",
    "aeq.hadamard_rotation",
    "BasicClassifier",
    "CIRCULAR_BUFFER",
    "ethos-u",
    "TFLM_DECODE",
    "SignalDelay",
    "SignalEnergy",
    "SignalFftAutoScale",
    "SignalFilterBank",
    "SignalFilterBankLog",
    "SignalFilterBankSpectralSubtraction",
    "SignalFilterBankSquareRoot",
    "SignalFramer",
    "SignalIrfft",
    "SignalOverlapAdd",
    "SignalPCAN",
    "SignalRfft",
    "SignalStacker",
    "SignalWindow",
]
_ABSENT = re.compile("unresolved custom op|Didn't find op|Failed to get registration")
_VERSIONS = range(1, 25)
_TOP_RANKS = {"litert": 9, "litert-micro": 6}  # past this, Micro overruns its shapes unchecked
_BOUNDS = {"none": "rank", "scalar": "broadcast", "both": "scattered"}

probe = cache(tflite_probes.probe)


@cache
def listing(op, version):
    """A model that lists the op, and has no node."""
    net = new_model()
    net.returns(net.input(1))
    number = OPERATORS.index(op)
    net.model.operatorCodes.append(schema.OperatorCodeT(min(number, 127), None, version, number))
    return net.file()


def bare(op):
    net = new_model()
    net.op(op, net.input(1))
    return net.file()


def versions_of(target, package):
    """The first and the last version of each op that it has."""
    job = JOBS[target]
    names = _CUSTOM if target == "litert" else _CUSTOM + _BUILTINS  # Micro reads no version
    replies = ask(package, [(job, bare(op), []) for op in names])
    found = {
        op: (0, None) for op, r in zip(names, replies) if not _ABSENT.search(f"{r.error}{r.log}")
    }
    if target == "litert":
        asked = [(op, version) for op in _BUILTINS for version in _VERSIONS]
        replies = ask(package, [(job, listing(*one)) for one in asked])
        for (op, version), reply in zip(asked, replies):
            if not reply.error:
                assert version < _VERSIONS[-1], f"{op} has more versions than were tried"
                found[op] = found.get(op, [version])[0], version
    return found


def passing(target, package, probes):
    replies = ask(package, [(JOBS[target], *probe(*one)) for one in probes])
    return [one for one, reply in zip(probes, replies) if not reply.error]


def most_ranks(target, package, signatures):
    """For each signature and form of broadcast that has a highest rank, that rank."""
    top = _TOP_RANKS[target]
    asked = [(op, one, top, form) for op, one in signatures for form in TEMPLATES[op].forms]
    unbounded = set(passing(target, package, asked))
    climbing, most = [one for one in asked if one not in unbounded], {}
    for rank in range(USUAL_RANK + 1, top + 1):
        most |= {(op, one, form): rank - 1 for op, one, _, form in climbing}
        climbing = passing(target, package, [(op, one, rank, f) for op, one, _, f in climbing])
    return most


def kernels_of(target, package):
    versions = versions_of(target, package)
    asked = [(op, one) for op in versions if op in TEMPLATES for one in TEMPLATES[op].signatures]
    signatures = passing(target, package, asked)
    most = most_ranks(target, package, signatures)
    for op, signature in signatures:
        bounds, wider = [], None
        for form, name in _BOUNDS.items():
            if (bound := most.get((op, signature, form))) and bound < (wider or bound + 1):
                bounds.append(f"{name}={bound}")
                wider = bound
        yield op, versions[op], tuple(zip(TEMPLATES[op].places, signature)), tuple(bounds)
    yield from ((op, span, (), ()) for op, span in versions.items() if op not in TEMPLATES)


def main():
    for target in JOBS:
        kernels = defaultdict(set)
        for release, package in PACKAGES[target].items():
            for kernel in kernels_of(target, package):
                kernels[kernel].add(release)
        lines = rows.lines(kernels, list(PACKAGES[target]))
        rows.write(target.replace("-", "_"), "tests/targets/make_litert.py", lines)


if __name__ == "__main__":
    main()
