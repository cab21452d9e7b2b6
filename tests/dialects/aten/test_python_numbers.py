"""Python's arithmetic on sizes, as .pt2 and ExecuTorch spell it: the values are Python's."""

import builtins
import json
import math
import operator

import numpy as np
import pytest
import torch

from tests.dialects.aten.calls import CODES, archive
from tests.values import outputs
from tracer.dialects.aten import dialect
from tracer.formats.detect import read
from tracer.formats.source import Choices, Source

PREFIX = "executorch_prim."
NAMES = [n.removeprefix(PREFIX) for n in dialect.names() if n.startswith(PREFIX) and "et_" not in n]
KINDS = {bool: "bool", int: "int", float: "float"}
PAIRS = [(-7, 2), (7, -2), (3, 3), (0, 1), (2.5, 2), (-0.5, -3.0), (1.5, 0.3), (True, False)]


def in_python(name, pair):
    """The arguments that the function takes, and its result; None if it refuses them."""
    arguments = (pair[0] > 0, *pair) if name == "sym_ite" else pair
    homes = (operator, math, builtins) if "sym_" not in name else (torch,)
    spellings = (name, f"{name}_", f"_{name}")
    function = next(getattr(h, one) for h in homes for one in spellings if hasattr(h, one))
    for given in (arguments[:1], arguments):
        try:
            return given, function(*given)
        except (TypeError, ValueError, ArithmeticError, AssertionError):
            continue
    return None


def program(target, arguments, result):
    """The numbers are the items of the input tensors."""

    def number(name, like):
        return {f"as_sym_{KINDS[type(like)]}": {"as_name": name}}

    def node(target, given, made):
        inputs = [{"name": name, "arg": one} for name, one in given]
        return {"target": target, "inputs": inputs, "outputs": [made]}

    tensors = [{"as_tensor": {"name": f"x{at}"}} for at in range(len(arguments))]
    items = [number(f"n{at}", one) for at, one in enumerate(arguments)]
    nodes = [node("torch.ops.aten.item.default", [("self", x)], n) for x, n in zip(tensors, items)]
    nodes.append(node(target, [("", one) for one in items], number("out", result)))
    codes = [CODES[torch.from_numpy(np.array(one)).dtype] for one in arguments]
    metas = {f"x{at}": {"dtype": code, "sizes": []} for at, code in enumerate(codes)}
    graph = {"nodes": nodes, "inputs": tensors, "outputs": nodes[-1]["outputs"]}
    signature = {"input_specs": [], "output_specs": []}
    module = {"graph": graph | {"tensor_values": metas}, "signature": signature}
    whole = {"graph_module": module, "range_constraints": {}, "schema_version": {"major": 8}}
    members = {"archive_format": "pt2", "models/model.json": json.dumps(whole)}
    return read(Source(archive(members)), Choices())


@pytest.mark.parametrize("name", NAMES)
def test_a_function_of_numbers_gives_what_python_gives(name):
    calls = [call for pair in PAIRS if (call := in_python(name, pair)) and type(call[1]) in KINDS]
    assert calls
    for arguments, truth in calls:
        for target in (f"_operator.{name}", f"torch.ops.{PREFIX}{name}.Scalar"):
            (ours,) = outputs(program(target, arguments, truth), list(map(np.array, arguments)))
            is_retyped = (name, arguments) == ("pow", (7, -2))  # the sign makes it a float
            assert ours == (None if is_retyped else pytest.approx(truth)), (target, arguments)
