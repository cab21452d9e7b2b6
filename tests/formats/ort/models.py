"""Small ONNX models, and what onnxruntime makes of them in its own format."""

import numpy as np
import onnx
import onnxruntime as ort
from onnx import numpy_helper

LEVELS = {
    "none": ort.GraphOptimizationLevel.ORT_DISABLE_ALL,
    "basic": ort.GraphOptimizationLevel.ORT_ENABLE_BASIC,
    "extended": ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED,
    "all": ort.GraphOptimizationLevel.ORT_ENABLE_ALL,
}


def converted(model, path, level="all", blocks=False):
    """As onnxruntime's converter does. It puts channels in blocks only for x86, if asked."""
    options = ort.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = LEVELS[level], 3
    options.optimized_model_filepath = str(path)
    options.add_session_config_entry("session.save_model_format", "ORT")
    options.add_session_config_entry("session.qdqisint8allowed", "1")
    disabled = [] if blocks else ["NchwcTransformer"]
    ort.InferenceSession(model.SerializeToString(), options, disabled_optimizers=disabled)
    return str(path)


def parsed(text, **weights):
    """A weight is an array, or the shape of a random one."""
    model = onnx.parser.parse_model(
        '<ir_version: 9, opset_import: ["": 18, "ai.onnx.ml": 3]>' + text
    )
    random = np.random.default_rng(0)
    for name, one in weights.items():
        array = random.normal(0, 0.3, one).astype(np.float32) if isinstance(one, tuple) else one
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
    return model


def convolutional(pads="1, 1, 1, 1"):
    text = f"""net (float[N, 3, 12, 16] x) => (float[N, 5] y) {{
        a = Conv<pads = [{pads}], strides = [2, 2]>(x, w1)
        b = BatchNormalization(a, scale, shift, mean, variance)
        c = Relu(b)
        d = Conv<pads = [1, 1, 1, 1]>(c, w2, b2)
        e = Add(d, c)
        f = Relu(e)
        g = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(f)
        h = GlobalAveragePool(g)
        i = Flatten(h)
        y = Gemm(i, w3, b3)
    }}"""
    norm = {"scale": (16,), "shift": (16,), "mean": (16,)}
    norm["variance"] = np.linspace(0.5, 2, 16, dtype=np.float32)
    return parsed(text, w1=(16, 3, 3, 3), w2=(16, 16, 3, 3), b2=(16,), w3=(16, 5), b3=(5,), **norm)


def quantised(pads="1, 1, 1, 1"):
    text = f"""net (float[N, 3, 12, 16] x) => (float[N, 4, 3, 4] y) {{
        xq = QuantizeLinear(x, sx, zero)
        xr = DequantizeLinear(xq, sx, zero)
        w = DequantizeLinear<axis = 0>(codes, sw, zeros)
        a = Conv<pads = [{pads}], strides = [2, 2]>(xr, w)
        aq = QuantizeLinear(a, sa, zero)
        ar = DequantizeLinear(aq, sa, zero)
        b = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(ar)
        bq = QuantizeLinear(b, sa, zero)
        y = DequantizeLinear(bq, sa, zero)
    }}"""
    codes = np.random.default_rng(0).integers(-127, 128, (4, 3, 3, 3), np.int8)
    scales = {"sx": np.float32(0.03), "sa": np.float32(0.05), "sw": np.float32([1, 2, 3, 4]) / 999}
    return parsed(text, codes=codes, zero=np.uint8(128), zeros=np.zeros(4, np.int8), **scales)


def transformer(axis=-1):
    text = f"""net (float[N, T, 16] x) => (float[N, T, 16] y) {{
        q = MatMul(x, wq)
        k = MatMul(x, wk)
        kt = Transpose<perm = [0, 2, 1]>(k)
        s = MatMul(q, kt)
        t = Div(s, four)
        p = Softmax<axis = {axis}>(t)
        m = MatMul(p, x)
        r = Add(m, x)
        n = LayerNormalization(r, gain, shift)
        u = MatMul(n, wu)
        v = Add(u, bu)
        g1 = Div(v, root)
        g2 = Erf(g1)
        g3 = Add(g2, one)
        g4 = Mul(v, g3)
        g5 = Mul(g4, half)
        y = MatMul(g5, wd)
    }}"""
    numbers = {"four": 4, "root": 2**0.5, "one": 1, "half": 0.5}
    weights = {"wq": (16, 16), "wk": (16, 16), "wu": (16, 24), "bu": (24,), "wd": (24, 16)}
    weights |= {name: np.float32(number) for name, number in numbers.items()}
    return parsed(text, gain=(16,), shift=(16,), **weights)


def branching(op="Add"):
    """A loop round a branch that reads the outermost graph."""
    text = f"""net (float[N, 4] x, bool flag) => (float[N, 4] y) {{
        y = Loop(three, "", x) <body = step (int64 i, bool go, float[N, 4] a)
                => (bool on, float[N, 4] b) {{
            on = Identity(go)
            b = If(flag) <
                then_branch = yes () => (float[N, 4] c) {{ c = {op}(a, w) }},
                else_branch = no () => (float[N, 4] d) {{ d = Mul(a, x) }}
            >
        }}>
    }}"""
    return parsed(text, three=np.int64(3), w=(4,))


def rarities():
    text = """net (seq(float[2]) rows) => (float[?] y, string[2] z, float[2, 3] filled) {
        joined = ConcatFromSequence<axis = 0, new_axis = 1>(rows)
        summed = ReduceSum<keepdims = 0>(joined, first)
        y = MatMul(summed, thin)
        z = ai.onnx.ml.LabelEncoder<keys_strings = ["c"], values_strings = ["d"]>(words)
        filled = ConstantOfShape<value = float[1] {7}>(sizes)
    }"""
    words = np.array(["a", "b"], object)
    model = parsed(text, first=np.int64([0]), sizes=np.int64([2, 3]), words=words)
    parts = map(numpy_helper.from_array, (np.float32([5, 6]), np.int64([1, 5])), ("thin", ""))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*parts, [2, 3]))
    return model
