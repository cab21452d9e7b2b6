"""Small ONNX models of known structure, and ways to read their outlines."""

import random

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import tracer
from tracer.analyses.outline.building import outline_of
from tracer.engine.record import Options
from tracer.engine.run import run
from tracer.ir.order import running_order
from tracer.ir.origin import NO_ORIGIN
from tracer.render.outline.words import description
from tracer.steps.graph import all_read

WIDTH, HEADS, SIZE = 24, 4, 6


class Net:
    """`net.Add(x, 1.0)` adds a node in the current scope. Numbers and arrays become constants."""

    def __init__(self, **inputs):
        self.inputs, self.nodes, self.weights, self.scope = inputs, [], [], ""
        self.rng = np.random.default_rng(0)

    def __getattr__(self, op):
        def add(*operands, domain="", **attributes):
            name = f"{self.scope}/{op}_{len(self.nodes)}"
            names = [one if isinstance(one, str) else self.constant(one) for one in operands]
            self.nodes.append(helper.make_node(op, names, [name], name, None, domain, **attributes))
            return name

        return add

    def constant(self, value):
        array = np.asarray(value, "float32" if np.asarray(value).dtype.kind == "f" else None)
        self.weights.append(numpy_helper.from_array(array, f"c{len(self.weights)}"))
        return self.weights[-1].name

    def random(self, *shape):
        return self.constant(self.rng.normal(size=shape))

    def dense(self, x, inputs, outputs):
        return self.MatMul(x, self.random(inputs, outputs))

    def conv(self, x, inputs, outputs, kernel=3, stride=1):
        kernels = self.random(outputs, inputs, kernel, kernel)
        x = self.Conv(x, kernels, pads=[kernel // 2] * 4, strides=[stride] * 2)
        return self.BatchNormalization(x, *[np.ones(outputs) + at for at in range(4)])

    def rms_norm(self, x):
        mean = self.ReduceMean(self.Pow(x, 2.0), [-1])
        return self.Mul(self.Div(x, self.Sqrt(self.Add(mean, 1e-6))), self.random(WIDTH))

    def heads(self, x, count=HEADS):
        split = self.Reshape(self.dense(x, WIDTH, count * SIZE), [0, 0, count, SIZE])
        return self.Transpose(split, perm=[0, 2, 1, 3])

    def rotary(self, x):
        first, second = (self.Slice(x, [at], [at + SIZE // 2], [3]) for at in (0, SIZE // 2))
        turned = self.Concat(self.Neg(second), first, axis=3)
        return self.Add(self.Mul(x, "cos"), self.Mul(turned, "sin"))

    def shared(self, x, count):
        stretched = self.Expand(self.Unsqueeze(x, [2]), [1, 1, HEADS // count, 1, 1])
        return self.Reshape(stretched, [0, HEADS, -1, SIZE])

    def attention(self, x, memory=None, keeps=None, kv=HEADS, rotary=False, past=None):
        """`keeps(query, key)` says which positions see each other."""
        query, key, value = self.heads(x), self.heads(memory or x, kv), self.heads(memory or x, kv)
        if rotary:
            query, key = self.rotary(query), self.rotary(key)
        if past:
            key, value = (self.Concat(past, one, axis=2) for one in (key, value))
        if kv != HEADS:
            key, value = self.shared(key, kv), self.shared(value, kv)
        scores = self.Mul(self.MatMul(query, self.Transpose(key, perm=[0, 1, 3, 2])), SIZE**-0.5)
        if keeps:
            scores = self.Add(scores, np.where(keeps(*np.indices((8, 8))), 0.0, -1e9))
        mixed = self.Transpose(self.MatMul(self.Softmax(scores), value), perm=[0, 2, 1, 3])
        return self.dense(self.Reshape(mixed, [0, 0, WIDTH]), WIDTH, WIDTH)

    def gated_mlp(self, x):
        gate = self.dense(x, WIDTH, 40)
        gated = self.Mul(self.Mul(gate, self.Sigmoid(gate)), self.dense(x, WIDTH, 40))
        return self.dense(gated, 40, WIDTH)

    def graph(self, *outputs):
        inputs = [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
            for name, shape in self.inputs.items()
        ]
        ends = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        return helper.make_graph(self.nodes, "net", inputs, ends, self.weights)

    def save(self, folder, *outputs, name="model.onnx", opset=18, **saving):
        opsets = [helper.make_opsetid("", opset), helper.make_opsetid("mine", 1)]
        model = helper.make_model(self.graph(*outputs), opset_imports=opsets, ir_version=10)
        onnx.save(model, folder / name, **saving)
        return str(folder / name)


def causal(query, key):
    return key <= query


def decoder(layers, keeps=lambda layer: causal):
    net, x = Net(x=["N", 8, WIDTH], cos=[8, SIZE], sin=[8, SIZE]), "x"
    for layer in range(layers):
        net.scope = f"/layers.{layer}/norm1"
        normed = net.rms_norm(x)
        net.scope = f"/layers.{layer}/attn"
        mixed = net.attention(normed, keeps=keeps(layer), kv=2, rotary=True)
        net.scope = f"/layers.{layer}"
        x = net.Add(x, mixed)
        net.scope = f"/layers.{layer}/norm2"
        normed = net.rms_norm(x)
        net.scope = f"/layers.{layer}/mlp"
        widened = net.gated_mlp(normed)
        net.scope = f"/layers.{layer}"
        x = net.Add(x, widened)
    net.scope = "/head"
    return net, net.dense(x, WIDTH, 10)


def outlined(path, is_scrambled=False):
    """The outline, checked for what holds of every one."""
    model = tracer.load(path)
    if is_scrambled:
        nodes = random.Random(0).sample(model.graph.nodes, len(model.graph.nodes))
        for number, node in enumerate(nodes):
            node.name, node.stated_origin = str(number), NO_ORIGIN
        model.graph.nodes = running_order(nodes, model.graph.back_edges)
    trace = run(model, Options())
    outline = outline_of(trace)
    ops = [visit for visit in trace.visits() if not visit.is_constant]
    assert len(outline.ops) == len(ops)
    assert {*outline.ops} == {*ops}
    makers = {ref: place for place, op in enumerate(outline.ops) for ref in op.outputs}
    for place, op in enumerate(outline.ops):
        assert all(makers.get(ref, -1) < place for ref in all_read(op))
    return outline


def told(outline, kind):
    """What is said of each block of a kind that lies in no other of it."""
    found = [block for block in outline.root.walk() if block.kind == kind]
    return [description(one) for one in found if all(x.kind != kind for x in one.ancestors())]


def counted(blocks, kind="attention"):
    """As a reader of the JSON counts."""
    return sum(x["repeat"] * ((x["kind"] == kind) + counted(x["blocks"], kind)) for x in blocks)
