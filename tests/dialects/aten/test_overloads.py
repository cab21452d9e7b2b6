"""Every overload that PyTorch registers for an op with a rule is traced right, or is unknown."""

import re
from functools import cache

import numpy as np
import pytest
import torch
import torch.ao.quantization.fx._decomposed

import tracer
from tests.dialects.aten.calls import Call, assert_traced_as
from tests.dialects.aten.schema_calls import accepted_calls
from tests.formats.executorch import writer
from tracer.dialects.aten import dialect
from tracer.dialects.registry import rule_for
from tracer.formats.detect import read
from tracer.formats.executorch.kernels import argument_names
from tracer.formats.executorch.schema import DTYPES
from tracer.formats.source import Choices, Source
from tracer.formats.torch.calls import call_node
from tracer.formats.torch.overloads import overloads, overloads_of

pytestmark = pytest.mark.filterwarnings("ignore")  # of deprecated ops
BY_DATA = ("nonzero.", "masked_select.", "repeat_interleave.")
# Values that are not to be compared: unwritten memory, the order of ties, strides that do not fit
# the data, and distances whose rounding cancels badly.
UNSETTLED = re.compile("empty|topk|_reshape_alias|cdist|_euclidean_dist")


def rule_of(callee):
    return call_node("", "", callee, {}, []).rule


@cache
def registered():
    """The overloads of ops with a rule, TorchScript's builtins on numbers and lists among them."""
    rules, found = {*dialect.names()}, []
    for schema in torch._C._jit_get_all_schemas():
        namespace, name = schema.name.split("::")
        callee, overload = f"{namespace}.{name}", schema.overload_name or "default"
        if rule_of(callee) in rules:
            op = getattr(getattr(getattr(torch.ops, namespace), name), overload)
            found.append((callee, overload, op))
    return found


def is_served(callee, overload, op):
    """In a .pt2, an op that fills a list of out tensors has no results to trace."""
    returning, writing = overloads_of(callee)
    return overload in returning or (overload in writing and op._schema.returns)


def failures(check, ops):
    found = {}
    for callee, overload, op in ops:
        try:
            check(callee, overload, op)
        except AssertionError as error:
            found[str(op)] = str(error)
    return found


def test_every_served_overload_gives_what_torch_gives():
    def check(callee, overload, op):
        has_outs = any(one.is_out for one in op._schema.arguments)
        assert has_outs == (overload in overloads_of(callee)[1])
        calls = list(accepted_calls(op, 1 if has_outs else 3))
        assert calls, "PyTorch accepts none of its calls, so it needs a row in schema_calls.py"
        for arguments, results in calls:
            has_data = not any(one.is_meta for one in results if torch.is_tensor(one))
            assert_traced_as(results, op, (), arguments, has_data and not UNSETTLED.search(callee))

    served = [one for one in registered() if is_served(*one)]
    assert len(served) > 1700
    assert failures(check, served) == {}


def test_every_other_overload_is_an_unknown_op():
    def check(callee, overload, op):
        call = Call(op, (), {}, len(op._schema.returns))
        assert rule_for(call.trace.model.graph.nodes[0])[0] is None
        assert not call.errors

    others = [one for one in registered() if not is_served(*one)]
    assert len(others) > 250
    assert failures(check, others) == {}


def test_the_table_lists_the_ops_that_have_rules_and_overloads_that_exist():
    without_schema = ("operator.", "higher_order.", "executorch.")
    rules = {name for name in dialect.names() if not name.startswith(without_schema)}
    assert {*map(rule_of, overloads())} == rules
    listed = {(callee, one) for callee, (a, b) in overloads().items() for one in (*a, *b)}
    absent = listed - {(callee, overload) for callee, overload, _ in registered()}
    assert [one for one in absent if one[0].startswith("aten.")] == []


def as_program(op, arguments, results):
    """A .pte of one call, which gives every argument by position."""
    values, inputs = [], []

    def placed(one, kind="", is_result=False):
        if isinstance(one, torch.Tensor):
            inputs.extend([len(values)] * (not is_result))
            entry = writer.tensor(list(one.shape), 4096 * len(values), dtype=str(one.dtype)[6:])
        elif isinstance(one, list) and ("float" in kind or "bool" in kind):
            entry = writer.value("DoubleList" if "float" in kind else "BoolList", np.array(one))
        elif isinstance(one, list):
            items = [placed(item, is_result=is_result) for item in one]
            name, dtype = ("TensorList", np.int32) if "Tensor" in kind else ("IntList", np.int64)
            entry = writer.value(name, np.array(items, dtype))
        elif isinstance(one, torch.dtype):
            entry = writer.integer({name: code for code, name in DTYPES.items()}[str(one)[6:]])
        elif one is None or isinstance(one, str):
            entry = writer.value("Null") if one is None else writer.value("String", one)
        else:
            kinds = {bool: ("Bool", "Bool"), int: ("Int", "Int64"), float: ("Double", "Float64")}
            entry = writer.value(kinds[type(one)][0], (kinds[type(one)][1], one))
        values.append(entry)
        return len(values) - 1

    given = [
        placed(arguments.get(one.name, one.default_value), str(one.type))
        for one in op._schema.arguments
        if not one.is_out
    ]
    outs = (
        [placed(one, is_result=True) for one in results] if op._schema.arguments[-1].is_out else []
    )
    if len(outs) > 1:
        values.append(writer.value("TensorList", np.array(outs, np.int32)))
    returned = len(values) - 1 if outs else given[0]
    name = f"{op._schema.name}.{op._schema.overload_name}"
    return writer.program(values, inputs, outs or [returned], [(name, *given, *outs, returned)])


def test_every_executorch_kernel_gives_what_torch_gives():
    def check(callee, overload, op):
        names = [one.name for one in op._schema.arguments if not one.is_out]
        assert argument_names(callee, overload) == names
        if not op._schema.is_mutable or not op._schema.returns:
            return
        for arguments, results in accepted_calls(op, 1):
            model = read(Source(as_program(op, arguments, results)), Choices())
            trace = tracer.trace(model, ignore_declared=True).to_json()
            assert [one["message"] for one in trace["diagnostics"]] == []
            for result, truth in zip(trace["outputs"], results, strict=True):
                assert f"torch.{result['dtype']}" == str(truth.dtype)
                for dim, size in zip(result["shape"], truth.shape, strict=True):
                    assert dim == size or op.__name__.startswith(BY_DATA)

    kernels = [one for one in registered() if argument_names(*one[:2])]
    assert len(kernels) > 300
    assert failures(check, kernels) == {}
