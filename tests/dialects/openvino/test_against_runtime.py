"""Single ops with random attributes and sizes, judged by the runtime in both directions."""

import os
import random
from dataclasses import replace
from itertools import count

import numpy as np
import pytest

from tests.dialects.openvino.cases import Case
from tests.dialects.openvino.makers.every import MAKERS
from tests.dialects.openvino.oracle import (
    errors,
    evaluated,
    executed,
    finished,
    loaded,
    tensors,
    traced,
    warnings,
)
from tests.dialects.openvino.writer import Input, Net

SEEDS = range(int(os.environ.get("OPENVINO_TEST_SEEDS", "6")))
BY_DATA = ("NonMaxSuppression", "NonZero", "Unique", "SparseFillEmptyRows")
RANK_BY_SIZES = ("Squeeze", "GatherND")


def built(op, case):
    net = Net()
    made = net.add(op, case.opset, case.operands, case.attributes, results=case.results)
    return net, finished(net, made)


def symbolic(case):
    """The inputs with a symbol for every dim, and the size of each symbol."""
    inputs, sizes, numbers = {}, {}, count()
    for layer, operand in enumerate(case.operands):
        if isinstance(operand, Input):
            names = [f"s{next(numbers)}" for _ in operand.shape]
            inputs[f"Parameter_{layer}"] = names
            sizes |= dict(zip(names, operand.shape))
    return inputs, sizes


def misfit(r, case):
    """The case with one dim of one input made larger."""
    places = [i for i, x in enumerate(case.operands) if isinstance(x, Input) and x.shape]
    if not places:
        return case
    operands, place = list(case.operands), r.choice(places)
    shape = list(operands[place].shape)
    shape[r.randrange(len(shape))] += r.choice([1, 7])
    operands[place] = replace(operands[place], shape=shape)
    return replace(case, operands=operands)


def truths(model):
    """Each output's shape, and which of its dims the runtime knows without running."""
    fixed = [[dim.is_static for dim in output.partial_shape] for output in model.outputs]
    inferred = [[dim.min_length for dim in output.partial_shape] for output in model.outputs]
    return inferred, fixed


def names_only_ones(case):
    data, *given = case.operands
    return all(data.shape[axis] == 1 for axes in given for axis in axes)


def check(op, case, folder):
    net, ids = built(op, case)
    model, document = loaded(net), traced(net, folder)
    if model is None or errors(document):
        assert errors(document), f"the runtime refuses {case}"
        assert model is None or executed(model) is None, f"{case}: {errors(document)}"
        return False
    assert not warnings(document), case
    inputs, sizes = symbolic(case)
    free = traced(net, folder, inputs=inputs)
    assert not errors(free), case
    for id_, output, shape, fixed in zip(ids, model.outputs, *truths(model)):
        found = tensors(document)[id_]
        is_text = output.element_type.to_string() == "string"
        dtype = "string" if is_text else output.element_type.to_dtype().name
        assert found["dtype"] == dtype, case
        wanted = [size if is_fixed else None for size, is_fixed in zip(shape, fixed)]
        sized = evaluated(found["shape"], {})
        if op in BY_DATA or sized != wanted:
            (real,) = [s for i, s in zip(ids, executed(model) or ()) if i == id_] or [wanted]
            assert len(sized) == len(real), case
            assert all(ours in (None, size) for ours, size in zip(sized, real)), (case, sized, real)
            assert None in sized or sized == real
            assert None not in sized or op in BY_DATA, (case, sized, real)
        if op == "Squeeze" and not names_only_ones(case):
            continue  # a dynamic axis that is named must be 1, where a static one may stay
        general = evaluated(tensors(free)[id_]["shape"], sizes)
        assert general == sized or (op in RANK_BY_SIZES and general in (None, sized)), case
    return True


@pytest.mark.parametrize("op", MAKERS)
def test_shapes_and_types_are_the_runtimes(op, tmp_path):
    ran = [check(op, MAKERS[op](random.Random(seed), op), tmp_path) for seed in SEEDS]
    assert any(ran)


@pytest.mark.parametrize("op", MAKERS)
def test_what_the_runtime_refuses_is_an_error(op, tmp_path):
    for seed in SEEDS:
        r = random.Random(seed)
        check(op, misfit(r, MAKERS[op](r, op)), tmp_path)


@pytest.mark.parametrize("axes", [[-3, -4, 3], [0, -6], [1, 1, -1], [5, -1]])
def test_unsqueeze_with_a_place_named_twice(axes, tmp_path):
    assert check("Unsqueeze", Case(1, [Input([5, 4, 3, 2]), axes]), tmp_path)


@pytest.mark.parametrize("op", ["Slice", "StridedSlice"])
def test_a_backward_slice_from_before_the_start_keeps_one_element(op, tmp_path):
    masks = {"begin_mask": [0], "end_mask": [0]} if op == "StridedSlice" else {}
    assert check(op, Case(8, [Input([5]), [-6], [-6], [-2]], masks), tmp_path)


@pytest.mark.parametrize(("shape", "codes"), [([2, 0], ["empty-result"]), ([0, 2], [])])
def test_top_k_of_an_empty_tensor_runs(shape, codes, tmp_path):
    attributes = {"axis": 1, "mode": "max", "sort": "value"}
    net, ids = built("TopK", Case(11, [Input(shape), 3], attributes, results=2))
    document = traced(net, tmp_path)
    assert [tensors(document)[id_]["shape"] for id_ in ids] == executed(loaded(net))
    assert [one["code"] for one in document["diagnostics"]] == codes


@pytest.mark.parametrize("target", [[5, 2], [5, -1], [13]])
def test_a_dynamic_reshape_with_a_wrong_count_is_refused(target, tmp_path):
    net, _ = built("Reshape", Case(1, [Input([-1, -1]), target], {"special_zero": True}))
    assert executed(loaded(net), [np.ones((2, 6), "float32")]) is None
    assert errors(traced(net, tmp_path, inputs={"Parameter_0": [2, 6]}))


@pytest.mark.parametrize(
    ("version", "operands", "attributes"),
    [
        (1, [[4, 6]], {"axes": [3, 2]}),
        (1, [[4, 6]], {"axes": [3, 3]}),
        (1, [[4]], {"axes": [3, 3]}),
        (11, [[4, 6], [3, 3]], {"shape_calculation_mode": "sizes"}),
        (11, [np.float32([4, 6]), [3, 3]], {"shape_calculation_mode": "scales"}),
    ],
)
def test_interpolate_with_axes_out_of_order_or_repeated(version, operands, attributes, tmp_path):
    case = Case(version, [Input([1, 1, 2, 3]), *operands], {"mode": "nearest", **attributes})
    assert check("Interpolate", case, tmp_path)


@pytest.mark.parametrize("op", ["ROIAlign", "ROIAlignRotated"])
def test_regions_may_be_pooled_to_nothing(op, tmp_path):
    case = MAKERS[op](random.Random(1), op)
    case.attributes["pooled_h"] = 0
    assert check(op, case, tmp_path)
