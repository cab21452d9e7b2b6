"""TorchScript, dynamic axes and the models of transformers, as live objects."""

import io
from collections import UserDict

import pytest
import torch
from torch import nn

import tracer

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
IMAGE = torch.ones(1, 3, 8, 8)


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.conv, self.norm = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4)
        self.eval()

    def forward(self, image):
        y = self.norm(self.conv(image))
        return y.view(y.size(0), 4, -1)


def ends(result):
    return {one.name: str(one.shape) for one in (*result.inputs, *result.outputs)}


def reloaded(net):
    torch.jit.save(torch.jit.trace(net, IMAGE), file := io.BytesIO())
    return torch.jit.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize("scripted", [torch.jit.script, reloaded])
def test_torchscript_is_the_module_that_it_was_made_from(scripted):
    script = scripted(net := Net())
    for _ in range(3):  # after which the interpreter has optimised it
        script(IMAGE)
    loaded = tracer.load((script, IMAGE))
    assert tracer.diff((net, IMAGE), loaded).verdict == "same"
    assert tracer.trace(loaded).ops[0].inputs[1].name == "conv.weight"
    with pytest.raises(tracer.InputError, match="example_inputs"):
        tracer.trace(script)


def test_a_script_in_training_is_left_unchanged():
    script = torch.jit.script(Net().train())
    tracer.trace((script, IMAGE))
    assert script.norm.num_batches_tracked == 0


def test_a_traced_module_knows_its_inputs():
    assert [*ends(tracer.trace(torch.jit.trace(Net(), IMAGE))).values()][-1] == "(1, 4, 36)"


@pytest.mark.parametrize("made", [Net, lambda: reloaded(Net())], ids=["module", "script"])
def test_dynamic_axes_keep_their_names(made):
    result = tracer.trace((made(), UserDict(image=IMAGE), {"image": {0: "N", -1: "W"}}))
    assert ends(result)["image"] == "(N, 3, 8, W)"
    assert result.outputs[0].shape.evaluate(N=5, W=11) == Net()(torch.ones(5, 3, 8, 11)).shape


@pytest.mark.parametrize(
    ("axes", "cause"),
    [
        ({"x": {0: "N"}}, "no example input is called 'x': image"),
        ({4: "N"}, "no axis 4"),
        ({0: "two words"}, "dynamic axes are"),
        ([0], "dynamic axes are"),
        ({2: "H"}, "an example of 2 or more"),
    ],
)
def test_bad_axes(axes, cause):
    with pytest.raises(tracer.InputError, match=cause):
        tracer.trace((Net(), IMAGE[:, :, :1], axes))


def test_a_language_model_with_its_cache():
    transformers = pytest.importorskip("transformers")
    sizes = {"hidden_size": 16, "intermediate_size": 8, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=9, num_hidden_layers=1, **sizes)
    model, ids = transformers.LlamaForCausalLM(config).eval(), torch.ones(1, 3, dtype=torch.long)
    encoding = transformers.BatchEncoding({"input_ids": ids})
    assert ends(tracer.trace((model, encoding)))["present.0.key"] == "(1, 2, 3, 8)"
    cache = model(ids).past_key_values
    axes = {"input_ids": {1: "T"}, "past_key_values": {2: "past"}}
    found = ends(tracer.trace((model, {**encoding, "past_key_values": cache}, axes)))
    assert (found["logits"], found["present.0.value"]) == ("(1, T, 9)", "(1, 2, T + past, 8)")
    assert cache.get_seq_length() == 3
