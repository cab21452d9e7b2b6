"""The checker, with the small delegate that the manual makes up, and with branches."""

import re
from pathlib import Path

import numpy as np
import pytest
from msgspec.structs import replace

from tests.dialects.tflite.building import ints, new_model, ones
from tests.targets.runtimes import traced
from tracer.render.names import DisplayNames
from tracer.render.style import TextStyle
from tracer.render.targets import answer_lines, marks
from tracer.targets import limits
from tracer.targets.checker import check, failing
from tracer.targets.registry import release_named
from tracer.targets.target import ProblemKind, Release, rule

MANUAL = Path(__file__).parents[2] / "docs" / "targets.md"
SUM = "ADD,FULLY_CONNECTED 0=float32\nRESHAPE"


def npu(rows=None, rules=None, **delegate):
    [source] = re.findall(r"```python\n(.*?)```", MANUAL.read_text("utf-8"), re.S)
    exec(source, names := {})
    target = names["TARGET"]
    changes = {"rows": rows, "rules": rules or []} if rows else {}
    return Release(replace(target, delegate=replace(target.delegate, **delegate), **changes), "1.0")


def chain(*ops, shape=(2, 2)):
    net = new_model()
    x = net.input(*shape)
    for op in ops:
        x = net.op(op, x, *{"ADD": [x], "FULLY_CONNECTED": [ones(2, 2), None]}.get(op, []))
    return traced(net.file())


def summary(answer):
    return answer.verdict, [visit.node.name for visit in answer.ops]


def test_the_manuals_delegate():
    assert summary(check(chain("ADD", "ADD"), npu())) == ("runs", [])
    answer = check(chain("ADD", shape=(2,) * 5), npu())
    assert summary(answer) == ("falls-back", ["0"])
    assert answer.problems[0].reason == "the rank of input 0 is 5; it takes at most 4"


def test_only_the_largest_partition_is_kept():
    trace = chain("FULLY_CONNECTED", "ABS", "ADD", "FULLY_CONNECTED", "FULLY_CONNECTED", "ABS")
    answer = check(trace, npu(SUM))
    assert list(answer_lines(answer, "tflite", DisplayNames(trace), TextStyle())) == [
        "my-npu 1.0: 3 of 6 ops fall back to the CPU, in 3 partitions;"
        " 67% of the MACs stay on the NPU",
        "  #1 ABS and 1 more    it has no such op",
        "  #0 FULLY_CONNECTED   supported, but the delegate takes only its largest partition",
    ]
    assert sorted(node.name for node in marks(answer)) == ["0", "1", "5"]
    unbounded = check(trace, npu(SUM, most_partitions=None))
    assert (summary(unbounded), unbounded.split.partitions) == (("falls-back", ["1", "5"]), 4)


def test_independent_ops_share_a_partition():
    net = new_model()
    x = net.input(2)
    first, left = net.op("ADD", x, x), net.op("ABS", x)
    net.returns(net.op("ADD", first, x), left)
    assert summary(check(traced(net.file()), npu(SUM))) == ("falls-back", ["1"])


@pytest.mark.parametrize(("rows", "verdict"), [("ABS", "runs"), ("ADD", "refused")])
def test_the_host_is_asked_only_about_what_is_left(rows, verdict):
    net = new_model()
    net.op("ABS", net.input(2, dtype="float64"), out="float64")
    assert check(traced(net.file()), npu(rows)).verdict == verdict


def test_the_hosts_loader_comes_first():
    net = new_model()
    net.op("ABS", net.input(2))
    net.model.operatorCodes[0].version = 99
    assert summary(check(traced(net.file()), npu("ABS"))) == ("refused", ["0"])


@pytest.mark.parametrize(("only_for_all", "left"), [(False, ["2"]), (True, ["0", "2"])])
def test_unpacked_weights_count_as_constants(only_for_all, left):
    net = new_model()
    weights = net.op("DEQUANTIZE", np.ones((2, 2), np.float16))
    net.op("ABS", net.op("FULLY_CONNECTED", net.input(2, 2), weights, None))
    rules, unpacks = [rule("FULLY_CONNECTED", limits.constant(1))], [rule("DEQUANTIZE")]
    target = npu(SUM, rules, unpacks=unpacks, unpacks_only_for_all=only_for_all)
    assert summary(check(traced(net.file()), target)) == ("falls-back", left)


def test_fixed_sizes_are_tried():
    net = new_model()
    x = net.input(1, 4, shapeSignature=[-1, 4])
    sizes = net.op("MUL", net.op("SHAPE", x, out="int32", out_type=2), ints([1, 1]), out="int32")
    net.op("RESHAPE", x, sizes)
    answer = check(traced(net.file()), npu(SUM, required=[rule("RESHAPE", limits.constant(1))]))
    assert summary(answer) == ("refused", ["2"])
    assert (answer.fixed_sizes.inputs, answer.fixed_sizes.answer.verdict) == (
        {"t0": (1, 4)},
        "runs",
    )


def test_a_limit_on_an_open_size_is_unknown():
    net = new_model()
    x = net.input(1, 4, shapeSignature=[-1, 4])
    net.op("ADD", x, x)
    small = [rule("ADD", limits.within(limits.measures.dim(0, 0), most=8))]
    assert summary(check(traced(net.file()), npu(SUM, small))) == ("unknown", ["0"])


BRANCH = """<ir_version: 8, opset_import: ["" : 17]>
g ({0}[1,4,3] x, bool fed) => ({0}[1,4,3] y) <bool no = {{0}}> {{
    y = If({1}) <then_branch = a () => ({0}[1,4,3] t) {{ t = {2}(x) }},
                 else_branch = b () => ({0}[1,4,3] e) {{ e = Identity(x) }}> }}"""


@pytest.mark.parametrize(
    ("dtype", "condition", "op", "verdict"),
    [
        ("double", "no", "Erf", "refused"),  # kernels are looked up at load
        ("double", "fed", "Erf", "refused"),
        ("float", "no", "LRN<size=3>", "runs"),  # this kernel looks at the rank when it runs
        ("float", "fed", "LRN<size=3>", "unknown"),
    ],
)
def test_an_op_in_a_branch(model, dtype, condition, op, verdict):
    trace = traced(Path(model(BRANCH.format(dtype, condition, op))).read_bytes())
    answer = check(trace, release_named("onnxruntime@1.17"))
    assert summary(answer) == (verdict, [] if verdict == "runs" else ["y"])


def test_failing_ops_come_with_the_version_that_cures_them(model):
    text = '<ir_version: 10, opset_import: ["": 17]> g (uint8[2] x) => (y) { y = Add(x, x) }'
    trace = traced(Path(model(text)).read_bytes())
    found = {kind: failing(trace, "onnxruntime@1.17", kind) for kind in ProblemKind}
    cures = {kind: one.cured_in for kind in ProblemKind for one in found[kind]}
    assert cures == {ProblemKind.FILE: "1.18", ProblemKind.TYPE: "1.21"}
