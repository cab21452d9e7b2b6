"""The findings that only `trace check` looks for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from tracer.analyses.lints import HIGHEST_RANK
from tracer.engine.naming import title
from tracer.render.ink import safe
from tracer.render.names import Names
from tracer.render.words import plural, some
from tracer.steps.finding import Finding
from tracer.steps.record import Visit


def lint_lines(finding: Finding, names: Names) -> Iterator[str]:
    details, code = finding.details, finding.code
    if code == "unused-input":
        yield f"no output depends on {some([safe(title(value)) for value in details['inputs']])}"
        return
    if code == "outside-effect":
        places = some([safe(name) for name in details["names"]], 6)
        yield f"{safe(details['op'])} {details['effect']}, at {places}"
        yield "a runtime would let it; trace verify and trace diff --run do not"
        return
    ops: list[Visit] = details["ops"]
    count, where = plural(len(ops), "op"), some([_place(visit, names) for visit in ops], 6)
    if code == "needless-transpose":
        yield f"{plural(len(ops), 'needless transpose')}: {where}"
        if details["cancelling"]:
            yield f"{details['cancelling']} cancel in pairs, and can be removed"
        if details["idle"]:
            yield f"{details['idle']} would be the same as a reshape, which moves no data"
    elif code in ("flex-op", "custom-op"):
        types = Counter(safe(visit.node.op) for visit in ops).most_common()
        need = "the Flex delegate" if code == "flex-op" else "a runtime that registers them"
        yield f"{count} will run only with {need}: {some([f'{n} {op}' for op, n in types], 6)}"
        yield f"at {where}"
    elif code == "high-rank":
        yield f"ranks go up to {details['rank']}, in {count}: {where}"
        yield f"Core ML and most LiteRT kernels stop at rank {HIGHEST_RANK}, and GPU delegates at 4"
    elif code == "dead-op":
        yield f"no output depends on {count}: {where}"
    else:
        nans, infinities = details["counts"]
        yield f"the weights of {count} hold {nans:,} NaN and {infinities:,} Inf: {where}"


def _place(visit: Visit, names: Names) -> str:
    """The name of an op in a body, such as %0, means nothing alone."""
    return names.op(visit.top if visit.node.name.startswith("%") else visit)
