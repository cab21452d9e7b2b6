"""The table of coremltools, held against conversions."""

import pytest

import tracer
from tests.targets.runtimes import heavy
from tracer.engine.record import Options
from tracer.engine.run import run
from tracer.targets.checker import check
from tracer.targets.registry import release_named

TORCH = """F.relu(x); x.flatten(1); x.reshape(-1); x.chunk(2, 1)[0]; x.clone().add_(1); x.cumsum(1);
    x.contiguous() + 1; F.dropout(x, training=False) + 1; x.to(torch.int32); x.narrow(1, 0, 1);
    F.interpolate(x, scale_factor=2.0); F.interpolate(x, scale_factor=2.0, mode="bicubic");
    F.interpolate(x, scale_factor=2.0, mode="bilinear"); x.erfinv(); x.lgamma();
    torch.linalg.det(x); x.softmax(1); x.mean(1); x.sum(1); x.median(); (x > 0) & (x < 2);
    x.masked_fill(x > 0, 1.0); x.roll(1, 1);
    F.pixel_unshuffle(x, 2); F.layer_norm(x, [4]); F.group_norm(x, 2); x.movedim(1, 3);
    F.scaled_dot_product_attention(x, x, x); x.cummax(1)[0]; x.var(1); x.repeat_interleave(2, 1);
    torch.where(x > 0, x, 0.0); x.unflatten(3, (2, 2)); x.max(1)[0]; x.logcumsumexp(1); x.pow(2);
    F.instance_norm(x); x.squeeze(0); torch.einsum("abcd,abde->abce", x, x); F.mish(x);
    F.alpha_dropout(x, training=True); F.dropout2d(x); F.dropout2d(x, training=False) + 1;
    F.batch_norm(x, None, None, training=True)"""
TENSORFLOW = """tf.nn.relu(x); tf.math.erfc(x); tf.math.lgamma(x); tf.math.cumsum(x);
    x + tf.math.lgamma([2.0]); tf.linalg.det(x); tf.nn.max_pool2d(x, 2, 2, "SAME");
    tf.roll(x, 1, 1); tf.math.cumprod(x); tf.image.resize(x, [8, 8])"""


def verdict(model):
    answer = check(run(tracer.load(model), Options()), release_named("coreml"))
    assert answer.verdict != "runs"  # a converter may refuse an argument
    return answer.verdict if answer.problems else "no problem"


def converts(model):
    import coremltools

    try:
        source = "tensorflow" if isinstance(model, list) else "pytorch"
        coremltools.convert(model, source=source, convert_to="milinternal")
    except (KeyError, NotImplementedError, ValueError):
        return "refused"
    return "no problem"


def test_a_graph_of_usual_ops():
    assert verdict("samples/unet.pb") == "no problem"


@heavy
@pytest.mark.parametrize("text", [one.strip() for one in TORCH.split(";")])
def test_a_pytorch_op(text, tmp_path):
    import torch

    class Module(torch.nn.Module):
        def forward(self, x):
            return code(x)

    code = eval(f"lambda x: {text}", {"torch": torch, "F": torch.nn.functional})
    program = torch.export.export(Module(), (torch.ones(1, 2, 4, 4),))
    torch.export.save(program, tmp_path / "model.pt2")
    assert verdict(tmp_path / "model.pt2") == converts(program.run_decompositions({}))


@heavy
@pytest.mark.parametrize(
    ("is_training", "dtype"), [(False, "float32"), (True, "float32"), (False, "bfloat16")]
)
def test_a_batch_norm(is_training, dtype, tmp_path):
    import torch

    dtype = getattr(torch, dtype)
    module = torch.nn.BatchNorm2d(2, affine=False).train(is_training).to(dtype)
    program = torch.export.export(module, (torch.ones(1, 2, 4, 4, dtype=dtype),))
    torch.export.save(program, tmp_path / "model.pt2")
    assert verdict(tmp_path / "model.pt2") == converts(program.run_decompositions({}))


@heavy
@pytest.mark.parametrize("text", [one.strip() for one in TENSORFLOW.split(";")])
def test_a_tensorflow_op(text, tmp_path):
    import tensorflow as tf

    function = tf.function(eval(f"lambda x: {text}", {"tf": tf}), autograph=False)
    concrete = function.get_concrete_function(tf.TensorSpec([1, 2, 4, 4]))
    (tmp_path / "model.pb").write_bytes(concrete.graph.as_graph_def().SerializeToString())
    assert verdict(tmp_path / "model.pb") == converts([concrete])
