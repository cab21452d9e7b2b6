"""Refuses an MLIR module that talks to its host, or calls a kernel that we do not know."""

from __future__ import annotations

import re
from typing import Any

from tracer.effects.known import UNKNOWN
from tracer.effects.refusal import refusal
from tracer.effects.xla_ops import effect_of_op, effect_of_target
from tracer.frameworks.requirements import require

_BYTECODE = b"ML\xefR"
_SUSPECTS = re.compile(rb"custom_call|infeed|outfeed|send|recv")


def check_module(module: Any) -> None:
    pending = [module.operation]
    for operation in pending:
        name = operation.name
        if effect := effect_of_op(name):
            raise refusal(name, "", effect)
        if "call_target_name" in operation.attributes:
            target = str(getattr(operation.attributes["call_target_name"], "value", ""))
            if effect := effect_of_target(target):
                raise refusal(f"{name} @{target}", "", effect)
        for block in (block for region in operation.regions for block in region.blocks):
            pending += [inner.operation for inner in block.operations]


def check_serialized(data: bytes, node_name: str) -> None:
    """Checks the module inside TensorFlow's XlaCallModule. Listing its ops needs JAX."""
    # Bytecode spells out the name of each op that it holds.
    if data.startswith(_BYTECODE) and not _SUSPECTS.search(data):
        return
    require("jax", f"checking the module of XlaCallModule {node_name}")
    from jax._src.interpreters import mlir
    from jaxlib.mlir.dialects import stablehlo

    with mlir.make_ir_context() as context:
        try:
            module = stablehlo.deserialize_portable_artifact(context, data)
        except ValueError:
            raise refusal("XlaCallModule", node_name, UNKNOWN) from None
        check_module(module)
