"""Graphs of one op, run in TensorFlow and traced.

Every placeholder has dynamic sizes, so the kernels judge the shapes, not TensorFlow's inference.
"""

import copy
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
import tensorflow as tf
from tensorflow.compiler.tf2xla.ops import gen_xla_ops
from tensorflow.python.framework import op_def_library, op_def_registry

import tracer
from tests.dialects.awkward import assert_same, awkward
from tests.values import evaluator_of, sized_trace
from tracer.dims.parsing import names_in, parse

AS_WRITTEN = tf.compat.v1.ConfigProto(
    inter_op_parallelism_threads=1, intra_op_parallelism_threads=1
)
AS_WRITTEN.graph_options.rewrite_options.disable_meta_optimizer = True
AS_WRITTEN.graph_options.optimizer_options.opt_level = -1
HANDLES = (tf.variant, tf.resource)


@dataclass
class Fed:
    """An operand that is an input of the graph. Any other operand is a constant."""

    value: np.ndarray


class Many(list):
    """The tensors of an operand that is a list."""


@dataclass
class Made:
    """An operand that other ops make."""

    make: object


def fed(value, dtype=None):
    return Fed(np.asarray(value, dtype))


def floats(*shape, dtype=np.float32):
    return fed(np.random.default_rng(len(shape)).uniform(0.1, 0.9, shape), dtype)


def ints(*shape, dtype=np.int32):
    return fed(np.arange(np.prod(shape, dtype=int)).reshape(shape) % 2, dtype)


def texts(*shape, text=b"12 3"):
    return fed(np.full(shape, text, object))


def long(value):
    return np.asarray(value, np.int64)


class Case:
    def __init__(self, op, *operands, **attributes):
        self.op, self.operands, self.attributes = op, operands, attributes
        self.feeds = {}

    def __repr__(self):
        operands = [one.value.shape if isinstance(one, Fed) else one for one in self.operands]
        return f"{self.op}({operands}, {self.attributes})"

    def _tensor(self, operand):
        if isinstance(operand, Many):
            return [self._tensor(one) for one in operand]
        if isinstance(operand, Made):
            return operand.make()
        if not isinstance(operand, Fed):
            return operand
        name = f"x{len(self.feeds)}"
        self.feeds[name] = operand.value
        dtype = tf.as_dtype(operand.value.dtype)
        return tf.compat.v1.placeholder(dtype, [None] * operand.value.ndim, name)

    def build(self):
        """The op in a graph of its own. TensorFlow may refuse it here already."""
        self.feeds = {}
        definition = op_def_registry.get(self.op)
        attributes = {**_defaults(definition), **self.attributes}
        with tf.Graph().as_default():
            names = [argument.name for argument in definition.input_arg]
            operands = {n: self._tensor(one) for n, one in zip(names, self.operands)}
            made = op_def_library._apply_op_helper(self.op, "op", **operands, **attributes)
        self.node = made[2]
        return self

    @contextmanager
    def running(self):
        """Gives a function from feeds to results. For a handle, it has zeros of its shape.

        It feeds copies, since some kernels write into their operands.
        """
        with self.node.graph.as_default():
            fetched = [
                tf.zeros(tf.raw_ops.Shape(input=one)) if one.dtype in HANDLES else one
                for one in self.node.outputs
            ]
            with tf.compat.v1.Session(config=AS_WRITTEN) as session:
                session.run(tf.compat.v1.global_variables_initializer())
                yield lambda feeds: session.run(
                    [self.node, *fetched], {f"{name}:0": one.copy() for name, one in feeds.items()}
                )[1:]

    def run(self):
        with self.running() as run:
            return run(self.feeds)

    def save(self, folder):
        graph = self.node.graph.as_graph_def()
        for node in graph.node:
            for attribute in op_def_registry.get(node.op).attr:
                is_default = attribute.HasField("default_value") and attribute.name in node.attr
                if is_default and node.attr[attribute.name] == attribute.default_value:
                    del node.attr[attribute.name]
        path = folder / "graph.pb"
        path.write_bytes(graph.SerializeToString())
        return path

    def trace(self, folder, sized):
        inputs = {name: list(value.shape) for name, value in self.feeds.items()} if sized else {}
        return tracer.trace(self.save(folder), inputs=inputs).to_json()

    def is_unspecified(self, index):
        """Whether a result is one that each device's kernel shapes its own way."""
        is_off = False in (self.attributes.get("compute_uv"), self.attributes.get("compute_v"))
        if self.op.startswith("FusedBatchNormGrad"):
            return index >= 3
        return (self.op, index) == ("FusedBatchNormV3", 5) or (is_off and index > 0)

    def assert_traced(self, folder, shapes):
        """The symbolic and the sized trace both give exactly these shapes."""
        # A symbolic count of windows holds where it is not negative, which the trace requires.
        is_empty_window = "strides" in self.attributes and 0 in shapes[0]
        for sized in (True,) if is_empty_window else (False, True):
            document = self.trace(folder, sized)
            found = [d for d in document["diagnostics"] if d["severity"] != "note"]
            assert {d["code"] for d in found} <= {"empty-result", "pinned-dim"}, (self, found)
            sizes = {
                dim: size
                for one in document["inputs"]
                for dim, size in zip(one["shape"], self.feeds[one["name"]].shape)
            }
            (node,) = [op for op in document["ops"] if op["name"] == "op"]
            assert len(node["outputs"]) == len(shapes)
            for index, (ours, shape) in enumerate(zip(node["outputs"], shapes)):
                where = f"result {index} of {self}, traced as {ours['shape']}"
                assert ours["dtype"] == self.node.outputs[index].dtype.base_dtype.name, where
                assert (ours["shape"] is None) == self.is_unspecified(index), where
                assert ours["shape"] is not None or "kernel" in ours["unknown"], where
                if ours["shape"] is None:
                    continue
                assert len(ours["shape"]) == len(shape), f"{where}, is {shape}"
                for dim, size in zip(ours["shape"], shape):
                    assert evaluated(dim, size, sizes) == size, f"{where}, is {shape}"

    def assert_never_wrong(self, folder, shapes):
        """With ranks or constants hidden, the trace may know less, but nothing false."""
        graph = tf.compat.v1.GraphDef.FromString(self.save(folder).read_bytes())
        for hidden in ("Placeholder", "Const"):
            path = folder / "hidden.pb"
            path.write_bytes(_without(graph, hidden).SerializeToString())
            sized = {name: list(value.shape) for name, value in self.feeds.items()}
            document = tracer.trace(path, inputs=sized if hidden == "Const" else {}).to_json()
            found = {d["code"] for d in document["diagnostics"] if d["severity"] != "note"}
            assert found <= {"pinned-dim"}, (self, hidden, document["diagnostics"])
            (node,) = [op for op in document["ops"] if op["name"] == "op"]
            for ours, shape in zip(node["outputs"], shapes):
                stated = shape if ours["shape"] is None else ours["shape"]
                where = f"{self} with each {hidden} hidden: {ours}, is {shape}"
                assert len(stated) == len(shape), where
                assert all(a == b for a, b in zip(stated, shape) if isinstance(a, int)), where

    def assert_computed(self, folder, run, results):
        """Our values are TensorFlow's, on the case's feeds and on awkward ones that it accepts.

        It tells whether the first result has values.
        """
        trace = sized_trace(self.save(folder), list(self.feeds.values()))
        (visit,) = [one for one in trace.main.visits if one.node.name == "op"]

        def compared(feeds, results):
            evaluator = evaluator_of(trace, list(feeds.values()))
            found = [ref and evaluator.value(ref) for ref in visit.outputs]
            meant = 3 if "FusedBatchNorm" in self.op else None  # the rest is scratch memory
            for ours, theirs, tensor in zip(found[:meant], results, self.node.outputs):
                if ours is not None and tensor.dtype not in HANDLES:
                    assert_same(ours, theirs, f"{tensor.name} of {self} on {feeds}")
            return bool(found) and found[0] is not None

        if visit.unread or not compared(self.feeds, results):
            return False
        rng = np.random.default_rng(0)
        for kinds in ("fcb", "fcbiu", "fcbiu") if self.feeds else ():
            feeds = {
                name: awkward(rng, one.shape, one.dtype) if one.dtype.kind in kinds else one
                for name, one in self.feeds.items()
            }
            with suppress(tf.errors.OpError):
                compared(feeds, run(feeds))
        return True

    def assert_agrees(self, folder):
        """Shapes and values. It tells whether the first result has values."""
        with self.build().running() as run:
            results = run(self.feeds)
            shapes = [np.shape(value) for value in results]
            self.assert_traced(folder, shapes)
            self.assert_never_wrong(folder, shapes)
            return self.assert_computed(folder, run, results)

    def assert_agrees_or_is_refused(self, folder):
        """Both directions: the shapes where TensorFlow runs it, and an error where it does not."""
        try:
            self.build()
        except ValueError:
            return False
        with self.running() as run:
            try:
                results = run(self.feeds)
            except tf.errors.OpError as refusal:
                found = self.trace(folder, sized=True)["diagnostics"]
                assert "op" in [d["op"] for d in found if d["severity"] == "error"], refusal.message
            else:
                self.assert_traced(folder, [np.shape(value) for value in results])
                has_values = self.assert_computed(folder, run, results)
                assert has_values or not results[0].size or "FFT" in self.op, self
        return True


class Compiled(Case):
    """An op that has a kernel in XLA only."""

    @contextmanager
    def running(self):
        yield self._compiled

    def _compiled(self, feeds):
        names = [argument.name for argument in op_def_registry.get(self.op).input_arg]
        given = iter(feeds.values())
        values = [next(given) if isinstance(one, Fed) else one for one in self.operands]
        function = getattr(tf.raw_ops, self.op, None) or getattr(gen_xla_ops, self.op)
        call = partial(function, **dict(zip(names, values)), **self.attributes)
        return tf.nest.flatten(tf.function(call, jit_compile=True, autograph=False)())


def _without(graph, kind):
    """The graph with no rank for its placeholders, or with placeholders for its constants."""
    changed = copy.deepcopy(graph)
    for node in changed.node:
        if node.op == kind == "Placeholder":
            del node.attr["shape"]
        elif node.op == kind:
            node.op = "Placeholder"
            node.attr["shape"].shape.CopyFrom(node.attr["value"].tensor.tensor_shape)
            del node.attr["value"]
    return changed


def _defaults(definition):
    """None for each attribute that has a default and does not follow from the operands."""
    kinds = ("type_attr", "type_list_attr", "number_attr")
    implied = {getattr(argument, kind) for argument in definition.input_arg for kind in kinds}
    optional = [one.name for one in definition.attr if one.HasField("default_value")]
    return {name: None for name in optional if name not in implied}


def evaluated(dim, size, sizes):
    """A dim's value. A symbol that depends on data takes the value that its first use implies."""
    if not isinstance(dim, str):
        return dim
    free = sorted({name for name in names_in(dim) if name not in sizes})
    if len(free) > 1:
        return size  # nothing says how the size is shared among them
    if free:
        fits = (n for n in range(size + 9) if parse(dim, {**sizes, free[0]: n}.get) == size)
        sizes[free[0]] = next(fits, 0)
    return parse(dim, sizes.__getitem__)
