"""Lists the ops of jaxlib's own registries that have no rule."""

import pytest
from jaxlib.mlir.dialects import chlo, mhlo, sdy, stablehlo

from tracer.dialects.stablehlo import dialect
from tracer.formats.stablehlo.generic_form import rule_name

# The reader takes care of these: they are constants, a region's results, or a declaration.
NOT_NODES = ("constant", "return", "mesh")


@pytest.mark.parametrize("registry", [stablehlo, chlo, mhlo, sdy])
def test_every_op_has_a_rule(registry):
    names = {op.OPERATION_NAME for op in vars(registry).values() if hasattr(op, "OPERATION_NAME")}
    names = {name for name in names if name.partition(".")[2] not in NOT_NODES}
    assert len(names) > 10
    assert sorted(name for name in names if rule_name(name) not in dialect.names()) == []
