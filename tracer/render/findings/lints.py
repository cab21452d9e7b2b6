"""The sentences for the findings that only `trace check` looks for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from tracer.analyses.lints import HIGHEST_RANK
from tracer.analyses.lints.record import (
    ConstantOverflow,
    DeadOps,
    ExtensionOps,
    HighRanks,
    NeedlessTransposes,
    NonFiniteWeights,
    OpsLint,
    OutsideEffect,
    TrainingMode,
    UnrolledLoop,
    UnusedInputs,
    ZeroTail,
)
from tracer.engine.naming import value_name
from tracer.render.names import DisplayNames
from tracer.render.style import safe
from tracer.render.words import dim_text, first_few, plural
from tracer.steps.finding import Finding
from tracer.steps.record import Visit

_TRAINING_EFFECTS = {
    "batch norm": "it takes its mean and variance from the batch, so samples change each other",
    "dropout": "it zeroes elements at random, and scales the rest",
}
_KEEP_WIDE = "keep this op in the wider type, or use a number that fits"
_OVERFLOWS = {
    "cast": ("it holds {}, and is cast to that type", _KEEP_WIDE),
    "factor": ("it is stored as {}, so results are Inf, NaN or 0", _KEEP_WIDE),
    "clipped": ("it was clipped at {}, the type's limit", "leave this layer in the wider type"),
}


def lint_lines(finding: Finding, names: DisplayNames) -> Iterator[str]:
    """Nothing, if the finding is no lint."""
    details, code = finding.details, finding.code
    if isinstance(details, UnusedInputs):
        unused = [safe(value_name(value)) for value in details.inputs]
        yield f"no output depends on {first_few(unused)}"
        return
    if isinstance(details, OutsideEffect):
        places = first_few([safe(name) for name in details.names], 6)
        yield f"{safe(details.op)} {details.effect}, at {places}"
        yield "a runtime would let it; trace verify and trace diff --run do not"
        return
    if not isinstance(details, OpsLint):
        return
    ops = details.ops
    count, where = plural(len(ops), "op"), first_few([_place(visit, names) for visit in ops], 6)
    if isinstance(details, NeedlessTransposes):
        yield f"{plural(len(ops), 'needless transpose')}: {where}"
        if details.cancelling:
            yield f"{details.cancelling} cancel in pairs, and can be removed"
        if details.idle:
            yield f"{details.idle} would be the same as a reshape, which moves no data"
    elif isinstance(details, ExtensionOps):
        types = Counter(safe(visit.node.op) for visit in ops).most_common()
        need = "the Flex delegate" if code == "flex-op" else "a runtime that registers them"
        yield f"{count} will run only with {need}: {first_few([f'{n} {op}' for op, n in types], 6)}"
        yield f"at {where}"
    elif isinstance(details, HighRanks):
        yield f"ranks go up to {details.rank}, in {count}: {where}"
        yield f"Core ML and some LiteRT kernels stop at rank {HIGHEST_RANK}, and GPU delegates at 4"
    elif isinstance(details, TrainingMode):
        where = first_few([names.in_full(visit) for visit in ops])
        yield f"{details.layer} is in training mode, in {count}: {where}"
        yield _TRAINING_EFFECTS[details.layer]
        needs = ", from a layer that tracks its statistics" * (details.layer == "batch norm")
        yield f"export again after model.eval(), or with training=False{needs}"
    elif isinstance(details, UnrolledLoop):
        dim, size = dim_text(details.dim), details.size
        yield f"{dim} is declared free, but a loop over it is written out for {size}: {where}"
        yield f"where {dim} is over {size}, the rest is dropped with no error"
        yield f"use tensor ops or a scripted loop for the Python loop, or declare it as {size}"
    elif isinstance(details, ConstantOverflow):
        how, advice = _OVERFLOWS[details.how]
        number = format(details.number, "," if isinstance(details.number, int) else "g")
        yield f"a constant overflows {details.dtype}, in {count}: {where}"
        yield how.format(number)
        yield advice
    elif isinstance(details, ZeroTail):
        zeros = f"{details.zeros:,} zeros, of its {details.size:,} bytes"
        yield f"{safe(details.file or 'a weight file')} ends in {zeros}"
        yield f"they stand for the weights of {count}: {where}"
        yield "a download or a copy that did not finish looks so: fetch it again, or check its hash"
    elif isinstance(details, DeadOps):
        yield f"no output depends on {count}: {where}"
    elif isinstance(details, NonFiniteWeights):
        nans, infinities = details.nans, details.infinities
        yield f"the weights of {count} hold {nans:,} NaN and {infinities:,} Inf: {where}"


def _place(visit: Visit, names: DisplayNames) -> str:
    """An op's name. For one such as %0, which means nothing alone, that of the op around it."""
    return names.op(visit.top if visit.node.name.startswith("%") else visit)
