"""The one op of a file that holds tensors and no graph."""

from __future__ import annotations

from tracer.dialects.registry import Dialect

dialect = Dialect()
dialect.op("Tensor")(lambda op: op.input(0))
