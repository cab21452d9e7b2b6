"""Writes what the installed loaders take of each op: python -m tests.invalid.make [FORMAT]

Some probes crash a kernel, so those run in a forked process.
"""

import inspect
import os
import random
import re
import sys
from collections import defaultdict
from importlib.metadata import version
from itertools import groupby
from pathlib import Path

import tracer
from tracer.engine.validity.probed import FOLDER

MOST_MORE = 4  # an op that takes so many more inputs takes any number
_TOO_FEW = r"(?i)expected \d+ arg|index.*of range|number of inputs"
_TOO_FEW += r"|(input_shapes\.size\(\)|inputs?_(size|count)) [=>]"
_TOO_MANY = _TOO_FEW + r"|(number|count) of|size\(\)|inputs?_(size|count)|must have .* inputs"
_INDEX = "=int32,int64"
# Where a kernel words its refusal otherwise, or asks its options first: counts, and enums.
TFLITE_BY_HAND = {
    "ARG_MAX": f"2 1 output_type{_INDEX}",
    "ARG_MIN": f"2 1 output_type{_INDEX}",
    "BUCKETIZE": "1 1",
    "CONV_2D": "3 1 padding=SAME,VALID",
    "DILATE": "3 1",
    "FULLY_CONNECTED": "2-3 1-2 weights_format=DEFAULT,SHUFFLED4x16INT8",
    "LSH_PROJECTION": "2-3 1 type=SPARSE,DENSE",
    "LSTM": "5-24 1-4 cell_clip kernel_type=FULL,BASIC",
    "MIRROR_PAD": "* * mode=REFLECT,SYMMETRIC",
    "NON_MAX_SUPPRESSION_V4": "5-6 2-3",
    "NON_MAX_SUPPRESSION_V5": "5-6 2-3",
    "PACK": "1- 1 values_count",
    "SHAPE": f"1 1 out_type{_INDEX}",
    "UNIDIRECTIONAL_SEQUENCE_LSTM": "20-24 1",
}


def spelled(counts, most=None):
    low, high = min(counts), max(counts)
    if high == most:
        return f"{low}-" if low else "*"
    return str(low) if low == high else f"{low}-{high}"


def forked(probe, cases):
    """Whether a probe holds for each case. A crash counts as no."""
    answers = b""
    while len(answers) < len(cases):
        reading, writing = os.pipe()
        if not (child := os.fork()):
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            for case in cases[len(answers) :]:
                os.write(writing, bytes([bool(probe(*case))]))
            os._exit(0)
        os.close(writing)
        with open(reading, "rb") as pipe:
            answers += pipe.read()
        answers += b"\0" * bool(os.waitpid(child, 0)[1])
    return answers


def tflite(only=None):
    from tests.dialects.tflite.building import new_model
    from tests.invalid.tflite_changes import OPS, loader_verdict

    def refused(words, op, number, inputs, outputs):
        net = new_model()
        net.op(op, *[net.input(1) for _ in range(inputs)], out=["float32"] * outputs)
        net.model.operatorCodes[0].version = number
        # A count that options decide is not compared with a plain number.
        return re.search(words + r"\)? [<>!=]=? \d|Didn't find op", loader_verdict(net.file())[1])

    def passing(words, cases, numbers):
        answers = forked(refused, [(words, *case) for case in cases])
        return [number for number, is_refused in zip(numbers, answers) if not is_refused]

    yield f"# From LiteRT {version('ai-edge-litert')}"
    for op in sorted(only or set(OPS.values()) - {"CUSTOM", "DELEGATE"}):
        if versions := passing("none", [(op, n, 2, 1) for n in range(1, 20)], range(1, 20)):
            counts, few = range(50 if "LSTM" in op else 14), range(7)
            cases = [(op, versions[0], n, 1) for n in counts]
            inputs = passing(r"(NumInputs\(node|inputs->size|num_inputs)", cases, counts)
            cases = [(op, versions[0], inputs[-1] if inputs[-1] < 13 else 2, n) for n in few]
            outputs = passing(r"(NumOutputs\(&?node|outputs->size)", cases, few)
            sides = TFLITE_BY_HAND.get(op) or f"{spelled(inputs, counts[-1])} {spelled(outputs, 6)}"
            yield f"{op} {spelled(versions)} {sides}"


def openvino(only=None):
    import openvino

    from tests.dialects.openvino.makers.every import MAKERS
    from tests.dialects.openvino.oracle import core
    from tests.dialects.openvino.writer import Net

    home = Path(openvino.__file__).parent
    classes = defaultdict(dict)  # by op and opset
    for header in home.glob("include/openvino/opsets/opset*_tbl.hpp"):
        for op, space in re.findall(r"^_OPENVINO_OP_REG\((\w+), (\S+)\)", header.read_text(), re.M):
            classes[op][int(re.search(r"\d+", header.name)[0])] = space
    classes["Const"] = classes["Constant"]
    for op in ("MVN", "ROIPooling", "ReorgYolo"):  # the reader looks these up in the next opset
        classes[op][1] = classes[op][2]
    texts = [path.read_text() for path in Path(tracer.__file__).parent.glob("dialects/openv*/*.py")]
    words = {"xnor-popcount", *re.findall(r'"([a-z_]+)"', "".join(texts))}
    words |= {
        word.lower()
        for path in home.glob("include/openvino/op/**/*.hpp")
        for body in re.findall(r"enum class \w+[^{;]*\{([^}]*)", path.read_text())
        for word in re.findall(r"[A-Z]\w*", body)
    }
    enums = {}

    def said(op, case, more=0, results=0, **attributes):
        net = Net()
        free = {"shape": "...", "element_type": "dynamic"}
        kept = case.operands[: len(case.operands) + more]
        operands = [*kept, *[net.add("Parameter", 1, (), free) for _ in range(more)]]
        attributes, results = case.attributes | attributes, case.results + results
        made = net.add(op, case.opset, operands, attributes, results=results)
        net.result(made[0] if isinstance(made, list) else made)
        try:
            core().read_model(net.xml().encode(), bytes(net.weights))
        except RuntimeError as error:
            return str(error)
        return ""

    def members(op, case, name):
        found = re.search(r"not a member of enum (\S+)", said(op, case, **{name: "odd"}))
        if not found or "element::" in found[1]:
            return found and f"{name}=type"
        if found[1] not in enums:
            kept = [w for w in words if "not a member" not in said(op, case, **{name: w})]
            enums[found[1]] = ",".join(sorted(kept))
        return f"{name}={enums[found[1]]}"

    def is_miscounted(*probe):
        return re.search(_TOO_MANY if probe[2] > 0 else _TOO_FEW, said(*probe))

    def counts(op, cases):
        """A count is refused if it is so in the cases with the fewest and the most operands."""
        ends = sorted(cases, key=lambda case: len(case.operands))
        numbers, ends = range(len(ends[-1].operands) + MOST_MORE), (ends[0], ends[-1])
        probes = [(op, case, n - len(case.operands)) for n in numbers for case in ends]
        refusals = forked(is_miscounted, probes)
        inputs = [n for n in numbers if not all(refusals[2 * n : 2 * n + 2])]
        results = {case.results for case in cases}
        is_fixed = len(results) == 1 and all(said(op, case, 0, 1) for case in ends)
        return [spelled(inputs, numbers[-1]), f"0-{results.pop()}" if is_fixed else "*"]

    yield f"# From OpenVINO {version('openvino')}"
    for op in sorted(only or classes):
        spaces = classes[op]
        name = next((name for name in MAKERS if name.lower() == op.lower()), None)
        cases = [MAKERS[name](random.Random(seed), name) for seed in range(24 * bool(name))]
        cases = [case for case in cases if not said(op, case)]
        for space, opsets in groupby(sorted(spaces), spaces.get):
            own = [case for case in cases if spaces.get(case.opset) == space]
            sides, choices = counts(op, own) if own and op != "Einsum" else ["*", "*"], {}
            for case in own:
                for name, value in case.attributes.items():
                    if isinstance(value, str) and name not in choices:
                        choices[name] = members(op, case, name)
            listed = sorted(filter(None, choices.values()))
            yield " ".join([op, spelled([*opsets]), *sides, *listed])


def stablehlo(only=None):
    from jaxlib.mlir.dialects import stablehlo

    choices = {
        "compare": " compare_type=NOTYPE,FLOAT,TOTALORDER,SIGNED,UNSIGNED"
        " comparison_direction=EQ,NE,GE,GT,LE,LT",
        # The rules would take these for empty lists.
        "broadcast_in_dim": " broadcast_dimensions",
        "constant": " value",
        "pad": " edge_padding_high edge_padding_low interior_padding",
        "reduce": " dimensions",
        "reverse": " dimensions",
        "fft": " fft_type=FFT,IFFT,RFFT,IRFFT",
        "rng": " rng_distribution=UNIFORM,NORMAL",
        "rng_bit_generator": " rng_algorithm=DEFAULT,THREE_FRY,PHILOX",
        "triangular_solve": " transpose_a=TRANSPOSE_INVALID,NO_TRANSPOSE,TRANSPOSE,ADJOINT",
    }
    for name in ("convolution", "dot", "dot_general", "dynamic_conv"):
        choices[name] = " precision_config=DEFAULT,HIGH,HIGHEST,PACKED_NIBBLE"
    yield f"# From jaxlib {version('jaxlib')}"
    kinds = {
        kind.OPERATION_NAME: kind for name, kind in vars(stablehlo).items() if name[-2:] == "Op"
    }
    for name, kind in sorted(kinds.items()):
        source, op = inspect.getsource(kind.__init__), name.partition(".")[2]
        count = source.count("operands.append(")
        is_open = "operands.extend(" in source or "is not None: operands" in source
        inputs = "*" if is_open or not count else str(count)
        if not only or op in only:
            yield f"{op} 0- {inputs} *{choices.get(op, '')}"


MAKERS = {"tflite": tflite, "openvino": openvino, "stablehlo": stablehlo}

if __name__ == "__main__":
    for name in sys.argv[1:] or MAKERS:
        Path(FOLDER, f"{name}.txt").write_text("\n".join(MAKERS[name]()) + "\n")
