"""Traces one call of an ATen op and runs it in PyTorch, without the cost of an export."""

import io
import json
import re
import zipfile

import numpy as np
import torch
from torch._export.serde import serialize
from torch.utils._pytree import tree_leaves

from tracer.dims import evaluate as size_at
from tracer.dims import symbols, unknown_cause
from tracer.engine.record import Options
from tracer.engine.walk import trace_once
from tracer.formats.detect import read
from tracer.formats.source import Choices, Source
from tracer.steps.evaluator import Evaluator

CODES = {dtype: int(code) for dtype, code in serialize._TORCH_TO_SERIALIZE_DTYPE.items()}
_KINDS = {bool: "as_bool", int: "as_int", float: "as_float", str: "as_string"}


class Call:
    """A program of one node. Its tensors are parameters, or with `symbolic` inputs of any size."""

    def __init__(self, op, args, kwargs, results, symbolic=False):
        self.tensors, self.symbolic, self.sizes = {}, symbolic, {}
        given = dict(zip([one.name for one in op._schema.arguments], args)) | kwargs
        inputs = [{"name": name, "arg": self.argument(one)} for name, one in given.items()]
        outputs = [{"as_tensor": {"name": f"out{index}"}} for index in range(results)]
        node = {"target": f"torch.ops.{op}", "inputs": inputs, "outputs": outputs}
        metas = {name: self.meta(tensor) for name, tensor in self.tensors.items()}
        graph = {"nodes": [node], "outputs": outputs, "tensor_values": metas}
        graph["inputs"] = [{"as_tensor": {"name": name}} for name in metas]
        stored = {} if symbolic else metas
        specs = [{"parameter": {"arg": {"name": name}, "parameter_name": name}} for name in stored]
        module = {"graph": graph, "signature": {"input_specs": specs, "output_specs": []}}
        program = {"graph_module": module, "range_constraints": {}, "schema_version": {"major": 8}}
        config = {
            name: {"path_name": name, "use_pickle": False, "tensor_meta": meta}
            for name, meta in stored.items()
        }
        members = {
            "archive_format": "pt2",
            "models/model.json": json.dumps(program),
            "data/weights/model_weights_config.json": json.dumps({"config": config}),
        }
        for name in stored:
            flat = torch.empty(self.tensors[name].numel(), dtype=self.tensors[name].dtype)
            flat.copy_(self.tensors[name].detach().reshape(-1))
            members[f"data/weights/{name}"] = flat.view(torch.uint8).numpy().tobytes()
        self.trace = trace_once(read(Source(archive(members)), Choices()), Options())
        self.results = self.trace.main.outputs
        self.errors = [one.code for one in self.trace.findings if one.severity == "error"]

    def meta(self, tensor):
        strides = torch.empty(tensor.shape, device="meta").stride()
        return {
            "dtype": CODES[tensor.dtype],
            "sizes": [self.size(size) for size in tensor.shape],
            "strides": [{"as_int": stride} for stride in strides],
            "storage_offset": {"as_int": 0},
        }

    def size(self, size):
        if not self.symbolic or size < 2:
            return {"as_int": size}
        self.sizes[f"s{size}"] = size
        return {"as_expr": {"expr_str": f"Symbol('s{size}', positive=True, integer=True)"}}

    def argument(self, one):
        if isinstance(one, torch.Tensor):
            self.tensors[name := f"in{len(self.tensors)}"] = one
            return {"as_tensor": {"name": name}}
        if isinstance(one, list | tuple):
            return {"as_optional_tensors": [self.argument(item) for item in one]}
        if isinstance(one, torch.dtype):
            return {"as_scalar_type": CODES[one]}
        if isinstance(one, complex):
            return {"as_complex": {"real": one.real, "imag": one.imag}}
        return {_KINDS[type(one)]: one} if type(one) in _KINDS else {"as_none": True}


def archive(members):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as packed:
        for name, data in members.items():
            packed.writestr(f"m/{name}", data)
    return file.getvalue()


def assert_agrees(op, args, kwargs=None, values=True):
    """The traced shapes, types and values are PyTorch's, with sizes given and with symbols."""
    kwargs = kwargs or {}
    copies = [one.clone() if isinstance(one, torch.Tensor) else one for one in args]
    assert_traced_as(tree_leaves(op(*copies, **kwargs)), op, args, kwargs, values)


def assert_traced_as(truths, op, args, kwargs, values):
    for symbolic in (False, True):
        call = Call(op, args, kwargs, len(truths), symbolic)
        assert not call.trace.findings, [one.code for one in call.trace.findings]
        # The other results of a GPU's attention kernels stay as the file states them.
        is_fused = re.search("(flash|efficient|cudnn)_attention[.]", str(op))
        for ref, truth in zip(call.results, truths[:1] if is_fused else truths):
            if not isinstance(truth, torch.Tensor):
                continue
            fact = call.trace.knowledge.refresh(ref.fact)
            assert fact.shape is not None, (symbolic, "rank")
            assert (fact.dtype, len(fact.shape)) == (str(truth.dtype)[6:], truth.dim()), symbolic
            for dim, size in zip(fact.shape, truth.shape):
                assert unknown_cause(dim) is None, (symbolic, "unknown", fact.shape)
                if all(str(one) in call.sizes for one in symbols(dim)):
                    assert size_at(dim, call.sizes) == size, (fact.shape, truth.shape)
            if values and not symbolic and (array := computed(ref)) is not None:
                slack = {torch.float16: 4e-3, torch.bfloat16: 2e-2}.get(truth.dtype, 1e-3)
                np.testing.assert_allclose(array, _array(truth), slack, slack / 10)


def computed(ref):
    """The values by the steps; None if one of them has none."""
    return Evaluator().value(ref)


def _array(tensor):
    tensor = tensor.detach().resolve_conj().resolve_neg()
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy()
