"""Values that the user gives to sizes that depend on data, such as the boxes that NMS keeps.

The model can still give any other size, so shapes keep the symbol and only costs take the value.
"""

from __future__ import annotations

from msgspec.structs import replace

from tracer import dims
from tracer.analyses.report import Report, examine
from tracer.dims import CauseKind
from tracer.engine.given import GivenFacts
from tracer.engine.naming import suggestions
from tracer.engine.record import Options, Trace
from tracer.ir.errors import InputError
from tracer.ir.graph import Model
from tracer.steps.scope import TraceScope


def examine_with_data_sizes(
    model: Model, options: Options, allows_unused_rules: bool = False
) -> Report:
    """Like `examine`, but a name in `options.dims` may also be a size that depends on data."""
    options = set_apart(model, options) if options.dims else options
    report = examine(model, options, allows_unused_rules=allows_unused_rules)
    if options.data_sizes:
        check_data_sizes(report.trace)
    return report


def set_apart(model: Model, options: Options) -> Options:
    """Splits `options.dims`: a name that no input has is moved to `options.data_sizes`."""
    scope = TraceScope()
    given = GivenFacts(model, replace(options, dims={}), scope)
    made = {one for one in scope.knowledge.made() if one.cause.kind is CauseKind.INPUT}
    sizes = options.dims.items()
    own = {name: size for name, size in sizes if name in made or given.known(name) is not None}
    return replace(options, dims=own, data_sizes={n: size for n, size in sizes if n not in own})


def check_data_sizes(trace: Trace) -> None:
    """Refuses a name that is no size of the model, and a value that it can never have."""
    sizes, knowledge = dict(trace.options.data_sizes), trace.knowledge
    named = [str(one) for one in knowledge.made() if one.cause.named]
    for name, size in sizes.items():
        if name not in named:
            choices = suggestions(name, [*named, *trace.options.dims], "dim")
            raise InputError(f"no input has a dim named {name!r}; {choices}")
        now = knowledge.resolve(knowledge.symbols[name])
        low, high = dims.least(now), dims.greatest(now)
        if not low <= size <= high:
            bound = f"at least {int(low):,}" if size < low else f"at most {int(high):,}"
            raise InputError(f"{name} cannot be {size:,}: it is {bound}")
        if (value := dims.substitute(now, sizes)) != size:
            raise InputError(f"{name} cannot be set apart from the rest: it is {value}")
    for one in trace.requirements:
        names = {*dims.symbols(one.left), *dims.symbols(one.right)}
        if names and names <= sizes.keys() and not one.conditional and not one.holds_at(sizes):
            values = ", ".join([f"{name} = {sizes[name]}" for name in sorted(names)])
            raise InputError(f"{one.site.node.name if one.site else 'the model'} fails if {values}")
