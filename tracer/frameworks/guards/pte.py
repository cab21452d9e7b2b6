"""Refuses an ExecuTorch program by its own lists of kernels and backends, used or not."""

from __future__ import annotations

from tracer.effects.known import FOREIGN, UNKNOWN, effect_named
from tracer.effects.refusal import refusal
from tracer.formats.executorch.delegates import XNNPACK
from tracer.formats.executorch.schema import SLOT
from tracer.formats.torch.overloads import overloads_of
from tracer.frameworks.guards.torch_ops import could_reach_out
from tracer.wire.flatbuffer import FlatTable


def check_plan(plan: FlatTable) -> None:
    """Checks one method.

    Only the XNNPACK backend is allowed: the others run compiled code or load libraries as soon as
    the method is loaded.
    """
    method = plan.text(SLOT["ExecutionPlan.name"])
    for delegate in plan.tables(SLOT["ExecutionPlan.delegates"]):
        if (backend := delegate.text(SLOT["BackendDelegate.id"])) != XNNPACK:
            raise refusal(backend, method, FOREIGN)
    for operator in plan.tables(SLOT["ExecutionPlan.operators"]):
        name, overload = (operator.text(SLOT[f"Operator.{one}"]) for one in ("name", "overload"))
        if effect := effect_named("aten", name.replace("::", ".")) or _possible_effect(
            name, overload
        ):
            raise refusal(name, method, effect)


def _possible_effect(name: str, overload: str) -> str | None:
    if any(overloads_of(name.replace("::", "."))):
        return None
    import torch

    schemas = torch._C._jit_get_schemas_for_operator(name) if name.startswith("aten::") else []
    known = [one for one in schemas if one.overload_name == overload]
    return None if known and not any(map(could_reach_out, known)) else UNKNOWN
