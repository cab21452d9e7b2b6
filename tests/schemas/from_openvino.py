"""OpenVINO's table, from what `read_model` makes of the dialect's own test cases."""

import random
import re
from collections import defaultdict
from dataclasses import replace

import ml_dtypes  # noqa: F401 (it teaches NumPy bfloat16)
import numpy as np
import openvino as ov

from tests.dialects.openvino.makers.every import MAKERS
from tests.dialects.openvino.oracle import core, finished
from tests.dialects.openvino.writer import ELEMENT_TYPES, Input, Net, Stored
from tests.schemas.probing import accepted_states, row
from tests.schemas.spelling import line
from tracer.dialects.loaders import PROBED_TYPES

SOURCE = f"OpenVINO {ov.__version__.partition('-')[0]}"
NEWEST = 17  # the last opset that `read_model` knows
OPS = sorted(MAKERS)
_OF_TYPES = re.compile("(?i)type|integ|boolean|float|is_real|precision|numeric")
_MOST_SEEDS = 6


def built(op, case):
    net = Net()
    finished(net, net.add(op, case.opset, case.operands, case.attributes, results=case.results))
    return net


def read(net):
    """The model, or the words that refuse it."""
    try:
        return core().read_model(net.xml().encode(), bytes(net.weights))
    except RuntimeError as error:
        return str(error)


def dtypes_of(case):
    return tuple(
        one.dtype if isinstance(one, Input) else _array(one).dtype.name for one in case.operands
    )


def retyped(case, dtypes):
    operands = [
        replace(one, dtype=dtype) if isinstance(one, Input) else Stored(_array(one).astype(dtype))
        for one, dtype in zip(case.operands, dtypes)
    ]
    return replace(case, operands=operands)


def _array(constant):
    if isinstance(constant, Stored):
        return constant.array
    array = np.asarray(constant)
    return array.astype(np.float32 if array.size else np.int64) if array.dtype == float else array


def _fed(op, case):
    """The case with an input for each constant that may be one, so that no value is judged."""
    for place, one in enumerate(case.operands):
        if not isinstance(one, Input):
            operands = list(case.operands)
            operands[place] = Input(_array(one).shape, _array(one).dtype.name)
            if not isinstance(read(built(op, other := replace(case, operands=operands))), str):
                case = other
    return case


def _version(op, case):
    """The opset that brought the form of the op that the case loads as."""
    model = read(built(op, case))
    if isinstance(model, str):
        return None
    kind = model.get_results()[0].input_value(0).get_node().get_type_info()
    is_plain = kind.name.lower() == op.lower() and re.fullmatch(r"opset\d+", kind.version_id)
    return int(kind.version_id[5:]) if is_plain else None


def lines(op):
    drawn = [MAKERS[op](random.Random(seed), op) for seed in range(24)]
    cases, seen = defaultdict(list), set()  # by the form that they load as
    for case in drawn:
        kind = (case.opset, dtypes := dtypes_of(case), _modes(case))
        is_new = dtypes and kind not in seen and PROBED_TYPES.issuperset(dtypes)
        if is_new and (version := _version(op, case)):
            cases[version].append(case)
            seen.add(kind)
    rows = {version: _row(op, version, own).partition("|")[2] for version, own in cases.items()}
    last = None
    for opset in range(1, NEWEST + 1):
        versions = (_version(op, replace(own[0], opset=opset)) for own in cases.values())
        version = opset if opset in rows else next(filter(rows.__contains__, versions), None)
        if "doesn't contain" in str(read(built(op, replace(drawn[0], opset=opset)))):
            continue
        if version != last:  # None: there is no case of this form, so nothing is said
            yield f"{op} {opset} |{rows[version]}" if version else line(op, opset, (), (), {})
        last = version


def _modes(case):
    """The settings that may decide which types an op takes."""
    words = [(key, one) for key, one in case.attributes.items() if isinstance(one, str)]
    return tuple(
        one
        for key, one in words
        if key in ("mode", "reduction", "pad_mode", "shape_calculation_mode")
    )


def _row(op, opset, cases):
    # The width of an index makes no other kind of case.
    kinds = {(_modes(one), *[t.rstrip("0123456789") for t in dtypes_of(one)]): one for one in cases}
    states, seen = set(), set()
    for case in sorted(kinds.values(), key=lambda case: -len(case.operands))[:_MOST_SEEDS]:
        case = _fed(op, case)

        def accepts(dtypes, case=case):
            other = retyped(case, dtypes)
            pairs = zip(case.operands, other.operands)
            if any(not isinstance(a, Input) and (_array(a) != b.array).any() for a, b in pairs):
                return True  # it may be refused for its new values
            answer = read(built(op, other))
            return not isinstance(answer, str) or not _OF_TYPES.search(answer)

        states |= accepted_states([dtypes_of(case)], accepts, is_deep=False)
        seen.update(dtypes_of(case))
    # An attribute that names a type may be what binds an operand to it.
    is_typed = any(
        one in ELEMENT_TYPES.values()
        for case in cases
        for one in map(str, case.attributes.values())
    )
    return row(
        op,
        opset,
        [(state, ()) for state in sorted(states)],
        is_variadic=op in ("Concat", "Einsum"),
        is_open=lambda allowed: (
            is_typed and allowed <= seen - {"bool"} and allowed != {"int32", "int64"}
        ),
    )
