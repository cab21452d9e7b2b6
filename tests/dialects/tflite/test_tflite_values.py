"""The steps that an op is lowered to compute what its kernel computes."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from tests.dialects.tflite.building import interpreted, type_code
from tests.dialects.tflite.test_against_litert import built, litert_results
from tracer.engine.record import Options
from tracer.engine.run import run
from tracer.formats.source import Choices, Source
from tracer.formats.tflite import read
from tracer.steps.folding import constant_value

NAMES = """unary binary prelu add_n atan2 select select_v2 reduce along_an_axis fully_connected
    batch_matmul reshape transpose concatenation pack unpack split split_v slice_by_size
    strided_slice strided_slice_by_offset pad mirror_pad tile broadcast space_and_depth"""


def with_random_constants(net, seed):
    """Makes every input a constant, so that the steps can be folded."""
    rng = np.random.default_rng(seed)
    for tensor in net.table.tensors:
        if tensor.type == type_code("float32") and (tensor.buffer or tensor.hasRank):
            array = rng.uniform(-7, 7, tensor.shape).astype(np.float32)
        elif tensor.type == type_code("bool") and tensor.hasRank:
            array = rng.random(tensor.shape) < np.array(0.5)
        else:
            continue
        net.model.buffers.append(schema.BufferT(list(array.tobytes())))
        tensor.buffer = len(net.model.buffers) - 1
    net.table.inputs = []


@pytest.mark.parametrize("name", NAMES.split())
def test_values_agree_with_litert(name):
    compared = 0
    for seed in range(6):
        net, _ = built(name, seed)
        with_random_constants(net, seed)
        if litert_results(net) is None:
            continue
        interpreter = interpreted(net.file())
        trace = run(read(Source(net.file()), Choices()), Options())
        for visit in trace.main.visits:
            assert not visit.unread
            for ref in visit.outputs:
                # Shifts past the width are undefined.
                if (
                    visit.node.op == "RIGHT_SHIFT"
                    or (ours := constant_value(ref)) is None
                    or not ours.size
                ):
                    continue
                theirs = interpreter.get_tensor(int(ref.value.id))
                np.testing.assert_allclose(ours, theirs, 1e-3, 1e-4, err_msg=visit.node.op)
                compared += 1
    assert compared
