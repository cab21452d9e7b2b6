"""A marker is planted wherever a file can hold a secret. No part has one, and each still runs."""

import re

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import tracer
from tests.models import found, traced
from tests.running.here import computed, noise
from tracer.frameworks.editing.protos import messages
from tracer.frameworks.runtimes.protocol import Run
from tracer.running import process

pytestmark = pytest.mark.usefixtures("in_process")

FLOAT, INTEGER, WORD = 7.654321, 7654321, "SECRET"
VARINT = onnx.AttributeProto(i=INTEGER).SerializeToString()[1:]
MARKERS = [np.float32(FLOAT).tobytes(), np.int32(INTEGER).tobytes(), VARINT, WORD.encode()]
UNKNOWN_FIELD = b"\xfa\x7f\x06" + WORD.encode()


@pytest.fixture
def scrambled(trace, tmp_path):
    def extract(path, *flags):
        out = tmp_path / "part"
        words = [path, *(flags or ["--to", "y"]), "--random-weights", "-o", out, "--force"]
        assert trace("extract", *words).status == 0, trace.err
        data = out.read_bytes()
        assert [one for one in MARKERS if one in data] == []
        assert not re.search(rb"7\.?654|" + MARKERS[0].hex().encode(), data, re.I)
        return out

    return extract


def result(path, feeds, name):
    model = tracer.load(path)
    named = {value.id: feed for value, feed in zip(model.graph.inputs, feeds, strict=True)}
    name = name or model.graph.outputs[-1].id
    (outcome,) = process.run_each(model, [Run(named, [name], False)], process.RunSettings())
    assert outcome.failure is None
    return outcome.tensors[name].dtype, outcome.tensors[name].shape


def assert_runs_alike(part, whole, *feeds, name=None):
    assert result(part, feeds, name) == result(whole, feeds, name)


def saved(tmp_path, text, functions=""):
    opsets = (
        f'"" : 20, "ai.onnx.ml" : {4 + ("TreeEnsemble <" in text)}, "acme" : 1, "com.microsoft" : 1'
    )
    header = f"<ir_version: 10, opset_import: [{opsets}]>"
    text = f"{header}\ng {text}\n{functions}"
    for name, marker in (("F", FLOAT), ("I", INTEGER), ("W", WORD)):
        text = text.replace(f"${name}", str(marker))
    onnx.save(onnx.parser.parse_model(text), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


TREE = """nodes_treeids = [0,0,0], nodes_nodeids = [0,1,2], nodes_featureids = [1,0,0],
    nodes_modes = ["BRANCH_LT", "LEAF", "LEAF"], nodes_values = [$F, 0.0, 0.0],
    nodes_truenodeids = [1,0,0], nodes_falsenodeids = [2,0,0], nodes_hitrates = [$F, $F, $F],
    @_treeids = [0,0], @_nodeids = [1,2], @_ids = [0,1], @_weights = [$F, 1.0]"""
SVM = 'kernel_type = "RBF", kernel_params = [$F, 0.0, 3.0], support_vectors = [$F, 1.0, 2.0, $F]'
# What follows `y =`, or a whole body, with inputs x (floats), n (integers) and s (strings).
BODIES = [
    """TfIdfVectorizer <mode = "TFIDF", min_gram_length = 1, max_gram_length = 2,
        max_skip_count = 0, ngram_counts = [0, 1], ngram_indexes = [3, 0],
        pool_strings = ["$W", "a", "$W"], weights = [$F, 2.0]> (s)""",
    """TfIdfVectorizer <mode = "TF", min_gram_length = 1, max_gram_length = 1, max_skip_count = 0,
        ngram_counts = [0], ngram_indexes = [1, 0], pool_int64s = [$I, 3]> (n)""",
    'StringNormalizer <stopwords = ["$W"], locale = "C", is_case_sensitive = 1> (s)',
    'RegexFullMatch <pattern = "$W.*"> (s)',
    f"ai.onnx.ml.TreeEnsembleRegressor <n_targets = 2, base_values = [$F, $F], "
    f"{TREE.replace('@', 'target')}> (x)",
    f'l, y = ai.onnx.ml.TreeEnsembleClassifier <classlabels_strings = ["$W", "b"], '
    f"{TREE.replace('@', 'class')}> (x)",
    """ai.onnx.ml.TreeEnsemble <n_targets = 2, tree_roots = [0], nodes_modes = uint8[1] {1},
        nodes_featureids = [1], nodes_splits = float[1] {$F}, nodes_trueleafs = [1],
        nodes_truenodeids = [0], nodes_falseleafs = [1], nodes_falsenodeids = [1],
        leaf_targetids = [0, 1], leaf_weights = float[2] {$F, 1.0}> (x)""",
    f"ai.onnx.ml.SVMRegressor <{SVM}, n_supports = 2, coefficients = [$F, 1.0], rho = [$F]> (x)",
    f"""l, y = ai.onnx.ml.SVMClassifier <{SVM}, vectors_per_class = [1, 1], rho = [$F],
        coefficients = [$F, 1.0], classlabels_ints = [$I, 2], prob_a = [$F], prob_b = [$F]> (x)""",
    "ai.onnx.ml.LinearRegressor <coefficients = [$F, 1.0], intercepts = [$F]> (x)",
    "ai.onnx.ml.Scaler <offset = [$F], scale = [$F]> (x)",
    "ai.onnx.ml.Binarizer <threshold = $F> (x)",
    "ai.onnx.ml.Imputer <imputed_value_int64s = [$I], replaced_value_int64 = $I> (n)",
    'ai.onnx.ml.OneHotEncoder <cats_strings = ["$W", "b"]> (s)',
    'ai.onnx.ml.LabelEncoder <keys_floats = [$F, 1.0], values_strings = ["$W", "$W"], '
    'default_string = "$W"> (x)',
    "ai.onnx.ml.LabelEncoder <keys_tensor = int64[2] {$I, 1}, values_tensor = float[2] {$F, 1}, "
    "default_tensor = float[1] {$F}> (n)",
    'ai.onnx.ml.CategoryMapper <cats_strings = ["$W"], cats_int64s = [$I], default_int64 = $I> (s)',
    "k = Constant <value_floats = [$F, 1.0]> () y = Add (x, k)",
    "k = Constant <value_float = $F> () y = PRelu (x, k)",
    "k = Constant <value_ints = [$I, 1]> () y = Div (n, k)",
    "k = Constant <value_int = $I> () y = Add (n, k)",
    "k = Constant <value_ints = [$I, 1]> () m = Neg (k) a = Neg (m) y = Add (n, a)",
    'k = Constant <value_strings = ["$W", "b"]> () y = StringConcat (s, k)',
    'k = Constant <value_string = "$W"> () y = StringConcat (s, k)',
    "z = Shape (x) y = ConstantOfShape <value = float[1] {$F}> (z)",
    "k = Constant <value_ints = [$I, 1]> () z = Shape (k) y = Expand (x, z)",
    "LeakyRelu <alpha = $F> (x)",
    "RandomUniformLike <low = 2.0, high = $F, seed = $F> (x)",
    "com.microsoft.QuickGelu <alpha = $F> (x)",
    """c = Constant <value = bool {1}> () y = If (c) <
        then_branch = $W () => (float[3,2] p) <float[2] k = {$F, 1.0}> { p = Add (x, k) },
        else_branch = b () => (float[3,2] q) {
            m = Constant <value_float = $F> () q = Mul (x, m) }>""",
    """m = Constant <value_int = 5> () k = Constant <value_int = $I> () f, y = Loop (m, , k) <
        body = b (int64 i, bool c, int64 h) => (bool d, int64 g, int64[2] o) {
            d = Identity (c) g = Add (h, i) o = Add (n, h) }>""",
    "acme.Scale <by = [$F, 2.0], unused = $I> (x)",
    "acme.Scale (x)",
]
SCALE = """<domain: "acme", opset_import: ["" : 20]>
Scale <by: floats = [1.0, $F], order: ints = [1, 0], unused: int = $I> (a) => (b) {
    k = Constant <value_floats: floats = @by> () m = Constant <value_float = $F> ()
    p = Mul (a, k) q = Add (p, m) b = Transpose <perm: ints = @order> (q) }"""
FEEDS = {"x": noise(3, 2), "n": np.int64([0, 1]), "s": np.array(["p", "q"])}
TYPES = {"x": "float[3,2]", "n": "int64[2]", "s": "string[2]"}


def graph_of(body):
    used = [name for name in TYPES if re.search(rf"[( ]{name}[,)]", body)]
    body = body if re.search(r"\by =", body) else f"y = {body}"
    inputs = ", ".join(f"{TYPES[name]} {name}" for name in used)
    return f"({inputs}) => (y) {{ {body} }}", [FEEDS[name] for name in used]


@pytest.mark.parametrize("body", BODIES, ids=lambda body: re.findall(r"([A-Z]\w+) [<(]", body)[-1])
def test_onnx_ops_keep_no_secret(scrambled, tmp_path, body):
    text, feeds = graph_of(body)
    path = saved(tmp_path, text, SCALE)
    assert any(one in path.read_bytes() for one in MARKERS)
    assert_runs_alike(scrambled(path), path, *feeds)


def test_no_field_of_onnx_keeps_a_secret(scrambled, tmp_path):
    text, feeds = graph_of(BODIES[-4].replace("y = If", "z = If") + " y = acme.Scale (z)")
    path = saved(tmp_path, text, SCALE)
    model = onnx.load(path)
    model.training_info.add().algorithm.name = WORD
    model.graph.quantization_annotation.add(tensor_name=WORD)
    for message in list(messages(model)):
        for name in ("doc_string", "denotation", "producer_name", "producer_version"):
            if hasattr(message, name):
                setattr(message, name, WORD)
        if hasattr(message, "metadata_props"):
            message.metadata_props.add(key=WORD, value=WORD)
        message.MergeFromString(UNKNOWN_FIELD)
    onnx.save(model, path)
    assert_runs_alike(scrambled(path), path, *feeds)


def test_sparse_and_external_tensors_keep_no_secret(scrambled, tmp_path):
    path = saved(tmp_path, "(float[3,2] x) => (y) { k = Constant () y = Sum (x, k, w, v) }")
    model = onnx.load(path)
    values = numpy_helper.from_array(np.float32([FLOAT]), WORD)
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64([5])), [3, 2])
    model.graph.node[0].attribute.append(helper.make_attribute("sparse_value", sparse))
    sparse.values.name, sparse.indices.name = "v", WORD
    model.graph.sparse_initializer.append(sparse)
    model.graph.initializer.append(numpy_helper.from_array(np.float32([FLOAT, 1]), "w"))
    onnx.save(model, path, save_as_external_data=True, location=WORD, size_threshold=0)
    (tmp_path / WORD).unlink()
    out = scrambled(path)
    assert np.int64(5).tobytes() not in out.read_bytes()
    assert computed(out, [FEEDS["x"]])[0].shape == (3, 2)


def test_an_unknown_op_has_its_attributes_blanked_and_named(scrambled, trace, tmp_path):
    body = 'acme.Odd <a = $I, b = [$I], epsilon = $F, mode = "$W", t = int64[1] {$I}, on = 1> (x)'
    path = saved(tmp_path, graph_of(body)[0])
    scrambled(path, "--to", "y", "--json")
    assert re.findall(r'"(\w+) of Odd"', trace.out) == ["a", "b", "epsilon", "mode", "t"]


def test_a_compiled_payload_is_refused_and_named(trace, tmp_path):
    path = saved(tmp_path, graph_of('com.microsoft.EPContext <ep_cache_context = "$W"> (x)')[0])
    out = tmp_path / "out"
    assert trace("extract", path, "--to", "y", "--random-weights", "-o", out).status == 2
    assert "attribute ep_cache_context of y (EPContext)" in trace.err
    assert not out.exists()


def constants(path):
    stored = [one for one in messages(onnx.load(path)) if isinstance(one, onnx.TensorProto)]
    return {one.name: numpy_helper.to_array(one).tolist() for one in stored}


def test_structure_stays_and_learned_numbers_go(scrambled, model):
    text = """g (float[N,6] x) => (y) {
        a = Pow (x, two) b = Clip (a, zero, six) c = Add (b, tiny) d = PRelu (c, slope)
        e = QuantizeLinear (d, scale, point) f = DequantizeLinear (e, again, point)
        g = CumSum (f, axis) h = Gather <axis = 1> (g, table) t = Mul (half, twice)
        i = Reshape (h, t) j = Resize (i, , scales) y = Gather <axis = 1> (j, third) }"""
    floats = {"two": 2, "zero": 0, "six": 6, "tiny": 1e-5, "scales": [1, 1.7]}
    kept = {name: np.float32(value) for name, value in floats.items()}
    kept |= {"axis": np.int64(-2), "third": np.int64(3)}
    learned = {"slope": np.float32(0.25), "scale": np.float32(0.02), "again": np.float32(0.02)}
    learned |= {"point": np.uint8(2), "table": np.int64([5, 3, 4, 1])}
    path = model(text, half=np.int64([-1, 2]), twice=np.int64([1, 2]), **kept, **learned)
    out = scrambled(path)
    new, old = constants(out), constants(path)
    assert {name for name in new if new[name] != old.get(name)} == set(learned)
    assert new["scale"] == new["again"]
    assert_runs_alike(out, path, noise(3, 6))


def test_sizes_stay_where_the_trace_cannot_use_them(scrambled, model):
    text = """g (float[4,6] x, int64[1] n) => (y) {
        a = acme.Odd (x) b = Slice (a, n, end, axes, steps) c = Add (b, bias)
        y = ReduceSum (c, axes) }"""
    sizes = {"end": np.int64([5]), "axes": np.int64([-2]), "steps": np.int64([3])}
    new = constants(scrambled(model(text, bias=np.float32([FLOAT]), **sizes)))
    assert {name: new[name] for name in sizes} == {"end": [5], "axes": [-2], "steps": [3]}


def test_an_arm_that_is_not_taken_still_loads(scrambled, model):
    text = """g (float[3,2] x) => (y) { c = Constant <value = bool {1}> () y = If (c) <
        then_branch = a () => (p) { p = Identity (x) },
        else_branch = b () => (q) { u = Unsqueeze (x, axes) v = Add (u, w) q = Squeeze (v, axes) }
        > }"""
    path = model(text, axes=np.int64([2, 3]), w=np.float32([FLOAT]))
    out = scrambled(path)
    assert constants(out)["axes"] == [2, 3]
    assert_runs_alike(out, path, FEEDS["x"])


def test_a_bound_on_a_size_stays(scrambled, model):
    text = "g (float[1,9,4] b, float[1,1,9] s) => (y) { y = NonMaxSuppression (b, s, most) }"
    assert constants(scrambled(model(text, most=np.int64([100]))))["most"] == [100]


def test_errors_stay_the_same(scrambled, model, samples):
    gather = model("g (float[4] x) => (y) { y = Gather (x, at) }", at=np.int64([1, 9]))
    for path in (samples / "broken_head.onnx", gather):
        ours, theirs = (
            found(traced(one), severity="error") for one in (scrambled(path, "--error"), path)
        )
        assert ours[0]["message"].split("\n")[0] == theirs[0]["message"].split("\n")[0]


def test_a_shape_that_rests_on_a_long_table_is_refused(trace, model, tmp_path):
    text = """g (float[N,M] x) => (y) {
        m = ArgMax (w) a = Mod (m, two) [cut] y = Unsqueeze (x, a) }"""
    path, out = model(text, w=np.arange(200), two=np.int64(2)), tmp_path / "out"
    assert trace("extract", path, "--to", "y", "--random-weights", "-o", out).status == 2
    assert "at cut" in trace.err
    assert not out.exists()


def tensorflow_graph():
    import tensorflow as tf

    @tf.function
    def step(i, h):
        return i + 3, tf.nn.leaky_relu(h * FLOAT, FLOAT)

    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder("float32", [None, 2], "x")
        _, rows = tf.while_loop(lambda i, h: i < 7, step, [0, x + tf.constant([FLOAT, 1])])
        rows = tf.map_fn(tf.nn.relu, tf.stack([rows] * 3, -1))[:, :, 0]
        rows = tf.quantization.fake_quant_with_min_max_args(rows, 2.0, FLOAT)
        ids = tf.raw_ops.Bucketize(input=rows, boundaries=[1.0, FLOAT, 9.0])
        ids += tf.constant([INTEGER, 1])
        text = tf.strings.join(
            [tf.as_string(ids), WORD, tf.strings.format(WORD + "{}{}", [x, x])], WORD
        )
        text = tf.strings.regex_replace(text, WORD, WORD)
        hashed = tf.strings.to_hash_bucket_strong(text, 5, [INTEGER, 2])
        turned = tf.transpose(tf.tile(hashed + tf.fill([2], np.int64(INTEGER)), [1, 3]), [1, 0])
        tf.identity(turned, "y")
    return graph.as_graph_def()


def test_tensorflow_keeps_no_secret(scrambled, trace, tmp_path):
    graph_def, path = tensorflow_graph(), tmp_path / "graph.pb"
    for message in list(messages(graph_def)):
        kind = message.DESCRIPTOR.name
        if kind == "NodeDef":
            message.experimental_debug_info.original_node_names.append(WORD)
        if kind in ("NodeDef", "FunctionDef"):
            message.attr["_note"].s = WORD.encode()
        if kind in ("OpDef", "ArgDef"):
            message.description = WORD
        message.MergeFromString(UNKNOWN_FIELD)
    graph_def.debug_info.files.append(WORD)
    path.write_bytes(graph_def.SerializeToString())
    out = scrambled(path)
    assert_runs_alike(out, path, FEEDS["x"], name="y:0")
    part = type(graph_def).FromString(out.read_bytes())
    numbers = [one for m in messages(part) for one in getattr(m, "int_val", ())]
    assert {3, 7} <= set(numbers)  # the loop's step and its limit

    odd = graph_def.node.add(name="odd", op="Odd", input=["x"])
    odd.attr["mode"].s, odd.attr["a"].i, odd.attr["b"].f = WORD.encode(), INTEGER, FLOAT
    module = graph_def.node.add(name="module", op="XlaCallModule", input=["x"])
    module.attr["module"].s = WORD.encode()
    module.attr["Tout"].list.type.append(1)
    path.write_bytes(graph_def.SerializeToString())
    scrambled(path, "--to", "odd")
    assert "mode of Odd" in trace.out
    words = [path, "--to", "module", "--random-weights", "-o", tmp_path / "new"]
    assert trace("extract", *words).status == 2
    assert "attribute module" in trace.err


MODULE = """#table = dense<[$F, 1.0]> : tensor<2xf32>
#note = "$W"
module @$W attributes {acme.note = "$W"} {
  func.func @main(%x: tensor<3x2xf32> {jax.arg_info = "$W"}) -> tensor<?x?xf32> {
    %c = stablehlo.constant dense<[2, 3]> : tensor<2xi32> loc("$W")
    %0 = call @layer(%x) {acme.note = #note} : (tensor<3x2xf32>) -> tensor<3x2xf32>
    %1 = stablehlo.composite "acme.layer" %0 {decomposition = @layer, composite_attributes =
        {a = $F : f32, padding = dense<$I> : tensor<2xi64>, name = "$W", b = [$I]}}
        : (tensor<3x2xf32>) -> tensor<3x2xf32>
    %y = stablehlo.dynamic_reshape %1, %c : (tensor<3x2xf32>, tensor<2xi32>) -> tensor<?x?xf32>
    return %y : tensor<?x?xf32>
  }
  func.func private @layer(%a: tensor<3x2xf32> {acme.note = "$W"}) -> tensor<3x2xf32>
      attributes {note = "$W"} {
    // $W
    %c = stablehlo.constant dense<[$I, 3]> : tensor<2xi32>
    %k = "stablehlo.constant"() {value = #table} : () -> tensor<2xf32>
    %r = stablehlo.constant dense_resource<$W> : tensor<2xf32>
    %s = stablehlo.constant {note = "$W"} dense<$F> : tensor<3x2xf32>
    %0 = stablehlo.convert %c : (tensor<2xi32>) -> tensor<2xf32>
    %1 = stablehlo.add %0, %k {mhlo.frontend_attributes = {a = "$W"}} : tensor<2xf32>
    %2 = stablehlo.add %1, %r : tensor<2xf32>
    %3 = stablehlo.broadcast_in_dim %2, dims = [1] : (tensor<2xf32>) -> tensor<3x2xf32>
    %4 = stablehlo.add %3, %a : tensor<3x2xf32>
    %5 = stablehlo.multiply %4, %s : tensor<3x2xf32>
    return %5 : tensor<3x2xf32>
  }
}
{-# dialect_resources: { builtin: { $W: "0x04000000$H$H" } } #-}"""
FOREIGN = """func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %q = stablehlo.uniform_quantize %x : (tensor<2xf32>) -> tensor<2x!quant.uniform<i32:f32, $F:$I>>
  %d = stablehlo.uniform_dequantize %q : (tensor<2x!quant.uniform<i32:f32, $F:$I>>) -> tensor<2xf32>
  %0:2 = stablehlo.custom_call @odd(%d) {backend_config = "$W}", error_message = "$W",
      mhlo.backend_config = {w = dense<$F> : tensor<2xf32>, index = $I : i64, a = array<f32: $F>}}
      : (tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>)
  %k = arith.constant $F : f32
  %n = arith.constant $I : i32
  %y = "acme.odd"(%0#1, %k, %n) <{dimension = $I : i64, mode = #acme.mode<"$W", $I>}>
      : (tensor<2xf32>, f32, i32) -> tensor<2xf32>
  return %y : tensor<2xf32>
}"""


def test_stablehlo_keeps_no_secret(scrambled, trace, tmp_path):
    def saved_text(text):
        for name, marker in (("F", FLOAT), ("I", INTEGER), ("W", WORD), ("H", MARKERS[0].hex())):
            text = text.replace(f"${name}", str(marker))
        (tmp_path / "module.mlir").write_text(text)
        return tmp_path / "module.mlir"

    out = scrambled(saved_text(MODULE), "--to", "%y")
    assert computed(out, [FEEDS["x"]])[0].shape == (2, 3)
    assert np.int32(INTEGER).tobytes().hex().upper() not in out.read_text()
    assert traced(scrambled(saved_text(FOREIGN), "--to", "%y"))["outputs"][0]["dtype"] == "float32"
    assert "backend_config of stablehlo.custom_call" in trace.out


def test_what_jax_writes_still_runs(scrambled, tmp_path):
    import jax
    import jax.numpy as jnp

    def function(x):
        image = jax.lax.conv(x[None, None], noise(2, 1, 2, 2), (2, 1), "SAME")
        pooled = jax.lax.reduce_window(
            image, -jnp.inf, jax.lax.max, (1, 1, 1, 2), (1,) * 4, "VALID"
        )
        rows = jax.nn.gelu(pooled.reshape(4, 3) * FLOAT)[np.int32([3, 0, 2])]
        rows = jax.lax.scan(lambda h, row: (h + row, h), rows[0], rows)[1]
        return jax.lax.top_k(jnp.linalg.cholesky(rows @ rows.T + jnp.eye(3)), 2)[0]

    path, x = tmp_path / "module.mlir", noise(4, 4)
    size = jax.ShapeDtypeStruct(jax.export.symbolic_shape("n + 5"), "float32")
    path.write_text(jax.export.export(jax.jit(lambda x: x[3:] * FLOAT))(size).mlir_module())
    assert "dense<-5>" in scrambled(path, "--around", "%0", "--depth", 99).read_text()

    path.write_text(jax.jit(function).lower(x).as_text(debug_info=True))
    out = scrambled(path, "--to", traced(path)["outputs"][0]["id"])
    assert_runs_alike(out, path, x)


def test_like_ops_each_keep_what_decides_their_shapes(scrambled, tmp_path):
    text = """(float[1,1,4,4] x) => (float[?,?] y) <float[4] a = {1, 1, 1.3, 1.3},
        float[4] b = {1, 1, 1.7, 1.7}, int64[2] c = {2, 8}, int64[2] d = {2, 8}> {
        p = Resize (x, , a) q = Resize (x, , b) r = Reshape (x, c) s = Reshape (x, d)
        u = Flatten (p) v = Flatten (q) w = Concat <axis = 1> (u, v) t = Add (r, s)
        m = ReduceSum (t) y = Add (w, m) }"""
    path = saved(tmp_path, text)
    assert_runs_alike(scrambled(path), path, noise(1, 1, 4, 4))
