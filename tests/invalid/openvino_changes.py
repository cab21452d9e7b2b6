"""One change in a sound OpenVINO model, judged by `read_model`."""

import re

from tests.dialects.openvino.cases import feeds
from tests.dialects.openvino.makers.every import MAKERS
from tests.dialects.openvino.oracle import core, loaded
from tests.dialects.openvino.oracle import results as results_of
from tests.dialects.openvino.test_against_runtime import built
from tests.invalid.verdicts import Trial, attempt, errors_of


def opset(r, case):
    case.opset = r.randint(1, 16)
    return f"opset {case.opset}"


def attribute(r, case):
    name = r.choice(sorted(case.attributes))
    value = case.attributes[name]
    if isinstance(value, list | tuple):
        others = [value[1:], [*value, 1]]
    elif isinstance(value, bool):
        others = [not value]
    else:
        others = ["odd", value.swapcase()] if isinstance(value, str) else [0, -1, 7]
    case.attributes[name] = r.choice(others)
    return f"{name} = {case.attributes[name]}"


def new_attribute(r, case):
    case.attributes["odd"] = 1
    return "a new attribute"


def operands(r, case):
    case.operands = r.choice([case.operands[:-1], [*case.operands, *case.operands[-1:] * 8]])
    return f"{len(case.operands)} operands"


def results(r, case):
    case.results += 4
    return f"{case.results} results"


CHANGES = [opset, opset, attribute, attribute, attribute, new_attribute, operands, results]


def trial(r, folder):
    op = r.choice(sorted(MAKERS))
    case = MAKERS[op](r, op)
    net, _ = built(op, case)
    if loaded(net) is None:
        return None
    try:
        if r.random() < 0.1:
            place = r.choice([n for n, layer in enumerate(net.layers) if " size=" in layer])
            size = r.choice([1, 1 + int(re.search(r' size="(\d+)', net.layers[place])[1])])
            net.layers[place] = re.sub(r' size="\d+', f' size="{size}', net.layers[place])
            net.weights += bytes(1)
            change = f"a weight of {size} bytes"
        else:
            change = f"-{case.opset}: {r.choice(CHANGES)(r, case)}"
            net, _ = built(op, case)
    except IndexError:
        return None
    path = net.save(folder)

    def run(model):  # compiling is slow, and matters only where we claim an error
        assert not errors_of(path) or results_of(model, feeds(case, 0)) is not None

    verdict = attempt(lambda: core().read_model(net.xml().encode(), bytes(net.weights)), run)
    return Trial(op + change, path, *verdict)
