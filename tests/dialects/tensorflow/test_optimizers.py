"""Each optimiser runs once in TensorFlow."""

import pytest
import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from tests.dialects.tensorflow.single import Case, Made, floats
from tracer.dialects.tensorflow import dialect

OPTIMIZERS = [name for name in dialect.names() if "Apply" in name and "Accumulator" not in name]


def optimizer_step(name, gradient_width=3):
    """A call of an optimiser, with operands as the op's definition names them."""
    operands = []
    for argument in op_def_registry.get(name).input_arg:
        is_resource = argument.type == tf.resource.as_datatype_enum
        if is_resource:
            operands.append(Made(lambda: tf.Variable(tf.ones([4, 3])).handle))
        elif argument.is_ref:
            operands.append(Made(_reference_variable))
        elif argument.name in ("grad", "delta"):
            operands.append(floats(2 if "Sparse" in name else 4, gradient_width))
        else:
            given = {"indices": [0, 2], "global_step": 1, "lr_power": -0.5}
            operands.append(given.get(argument.name, 0.5))
    return Case(name, *operands)


def _reference_variable():
    return tf.compat.v1.Variable(tf.ones([4, 3]), use_resource=False)._ref()


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_an_optimizer_takes_only_a_gradient_that_fits(name, tmp_path):
    optimizer_step(name).assert_agrees(tmp_path)
    misfit = optimizer_step(name, gradient_width=5).build()
    assert [d["code"] for d in misfit.trace(tmp_path, sized=True)["diagnostics"]] == [
        "size-mismatch"
    ]
