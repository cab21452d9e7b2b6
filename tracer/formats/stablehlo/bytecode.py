"""Has jaxlib print StableHLO's bytecode as text.

That happens in a process of its own, which runs this file: MLIR's reader may abort on damaged
bytes. It only parses them, and compiles nothing.
"""

from __future__ import annotations

import marshal
import subprocess
import sys
from collections.abc import Sequence
from importlib import import_module

MAGIC = b"ML\xefR"
_SECONDS = 300


def texts_of(modules: Sequence[bytes]) -> list[bytes | None]:
    """None for one that the installed jaxlib cannot read."""
    command, given = [sys.executable, "-P", __file__], marshal.dumps(list(modules))
    try:
        done = subprocess.run(command, input=given, capture_output=True, timeout=_SECONDS)
        texts: list[bytes | None] = marshal.loads(done.stdout)
    except (OSError, EOFError, ValueError, subprocess.TimeoutExpired):
        return [None] * len(modules)
    return texts


def _text(data: bytes) -> bytes | None:
    ir, stablehlo = map(import_module, ("jaxlib.mlir.ir", "jaxlib.mlir.dialects.stablehlo"))
    registry = ir.DialectRegistry()
    import_module("jaxlib.mlir._mlir_libs._jax_mlir_ext").register_dialects(registry)
    with ir.Context() as context:
        context.append_dialect_registry(registry)
        context.load_all_available_dialects()
        for name in ("stablehlo", "sdy"):
            import_module(f"jaxlib.mlir.dialects.{name}").register_dialect(context)
        try:
            module = stablehlo.deserialize_portable_artifact(context, data)
        except (ValueError, ir.MLIRError):
            return None
        text: bytes = module.operation.get_asm(binary=True, enable_debug_info=True)
    return text


if __name__ == "__main__":
    marshal.dump([*map(_text, marshal.load(sys.stdin.buffer))], sys.stdout.buffer)
