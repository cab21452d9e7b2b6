"""Single calls: the traced shapes, types and values are those that PyTorch gives."""

import pytest
import torch
import torch.ao.quantization.fx._decomposed
from torch.utils._python_dispatch import TorchDispatchMode

from tests.dialects.aten.calls import assert_agrees
from tests.dialects.aten.cases import CASES, CORE_CASES, tensors
from tracer.dialects.aten import dialect
from tracer.formats.torch.calls import call_node


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        copies = [one.clone() if isinstance(one, torch.Tensor) else one for one in args]
        self.calls.append((op, copies, kwargs))
        return op(*args, **(kwargs or {}))


def calls_of(case):
    """The ATen calls that an expression makes. Inference mode keeps composite ops whole."""
    names = tensors()
    with torch.inference_mode(), Recorder() as recorder:
        eval(case, names)
    return recorder.calls


@pytest.mark.parametrize("case", [*CASES, *CORE_CASES])
def test_a_call_gives_what_torch_gives(case):
    calls = calls_of(case)
    assert calls
    for op, args, kwargs in calls:
        with torch.no_grad():
            assert_agrees(op, args, kwargs, values="empty" not in str(op))


def every_op(namespace):
    for name in torch._C._dispatch_get_all_op_names():
        space, _, rest = name.partition("::")
        if space == namespace:
            packet, _, overload = rest.partition(".")
            yield getattr(getattr(getattr(torch.ops, space), packet), overload or "default")


def without_rule(ops):
    callees = {str(op).rpartition(".")[0] for op in ops}
    return sorted({call_node("", "", one, {}, []).rule for one in callees} - {*dialect.names()})


def test_no_core_aten_op_lacks_a_rule():
    core = [op for op in every_op("aten") if torch.Tag.core in op.tags]
    assert len(core) > 180
    assert without_rule(core) == []


def test_no_quantized_decomposed_op_lacks_a_rule():
    assert without_rule(every_op("quantized_decomposed")) == []
