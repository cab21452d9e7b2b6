"""Runs in a process of its own, beside one release of a runtime. It imports nothing of ours.

python worker.py JOBS: answers each job with one line of JSON. A job may crash the runtime, so
they are done in a fork, and another takes over behind that job.
"""

import importlib.util
import json
import mmap
import os
import pickle
import resource
import signal
import sys
import tempfile
from functools import cache

import numpy as np


def onnx_registry():
    from onnxruntime.capi import _pybind_state as state

    kernels = [
        (one.domain, one.op_name, one.version_range, one.type_constraints)
        for one in state.get_all_opkernel_def()
        if one.provider == "CPUExecutionProvider"
    ]
    schemas = [
        (
            one.domain,
            one.name,
            one.since_version,
            one.deprecated,
            ports(one.inputs),
            ports(one.outputs),
        )
        for one in state.get_all_operator_schema()
    ]
    contrib = {
        one.name: (one.max_input, sorted(one.attributes))
        for one in state.get_all_operator_schema()
        if one.domain == "com.microsoft"
    }
    return kernels, schemas, contrib


def ports(parameters):
    return [(one.name, one.typeStr) for one in parameters]


def onnx_run(model, feeds=None):
    """Without feeds, it only loads the model."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    if feeds is not None:
        session.run(None, feeds)


@cache
def litert_module():
    is_old = importlib.util.find_spec("tflite_runtime")
    return importlib.import_module(
        f"{'tflite_runtime' if is_old else 'ai_edge_litert'}.interpreter"
    )


def litert_run(model, feeds=None):
    """Without feeds, it only loads the model. The inputs past the feeds are zeros."""
    lite = litert_module()
    resolver = lite.OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES
    runner = lite.Interpreter(model_content=model, experimental_op_resolver_type=resolver)
    if feeds is not None:
        invoke(runner, feeds)


def invoke(runner, feeds):
    runner.allocate_tensors()
    indices = runner._interpreter.InputIndices().tolist()
    for index in indices[len(feeds) :]:
        runner.tensor(index)().fill(0)
    for index, feed in zip(indices, feeds):
        if feed is not None:
            runner.set_tensor(index, feed)
    runner.invoke()


def xnnpack_run(model, feeds):
    """Gives the name, inputs and outputs of each op, and then of each delegated partition."""
    runner = litert_module().Interpreter(model_content=model)
    invoke(runner, feeds)
    inner = runner._interpreter
    return [
        (inner.NodeName(at), inner.NodeInputs(at).tolist(), inner.NodeOutputs(at).tolist())
        for at in range(inner.NumNodes())
    ]


@cache
def gpu_environment():
    from ai_edge_litert.environment import Environment

    return Environment.create()


def gpu_run(model, feeds):
    """The log says what falls back. Without feeds, it only compiles the model."""
    from ai_edge_litert.compiled_model import CompiledModel
    from ai_edge_litert.hardware_accelerator import HardwareAccelerator

    both = HardwareAccelerator.GPU | HardwareAccelerator.CPU
    with CompiledModel.from_buffer(model, both, gpu_environment()) as runner:
        if feeds is not None:
            inputs = runner.create_input_buffers(0)
            for buffer, feed in zip(inputs, feeds):
                if feed is not None and feed.dtype.name in ("float32", "int32", "int64"):
                    buffer.write(feed)
            runner.run_by_index(0, inputs, runner.create_output_buffers(0))


def micro_run(model, feeds=None, arena=1 << 20):
    """Gives what the interpreter prints about its arena."""
    from tflite_micro.python.tflite_micro import runtime

    runner = runtime.Interpreter.from_bytes(model, arena_size=arena)
    if feeds is not None:
        for index, feed in enumerate(feeds):
            if feed is not None:
                runner.set_input(np.asarray(feed), index)
        runner.invoke()
        runner.print_allocations()


def answer(job, log):
    log.truncate(log.seek(0))
    result = error = None
    signal.alarm(60)
    try:
        result = globals()[job[0]](*job[1:])
    except Exception as raised:
        error = f"{type(raised).__name__}: {raised}"
    log.seek(0)
    return [result, error, log.read().decode(errors="replace")]


def main():
    with open(sys.argv[1], "rb") as file:
        jobs = pickle.load(file)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if any(job[0] in ("litert_run", "xnnpack_run", "gpu_run") for job in jobs):
        litert_module()
    if any(job[0] == "gpu_run" for job in jobs):
        importlib.import_module("ai_edge_litert.compiled_model")
    if any(job[0] == "micro_run" for job in jobs):
        importlib.import_module("tflite_micro.python.tflite_micro.runtime")
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    started = memoryview(mmap.mmap(-1, 8)).cast("q")  # shared with each fork
    with tempfile.TemporaryFile(buffering=0) as log:
        while started[0] < len(jobs):
            first = started[0]
            if os.fork() == 0:
                os.dup2(log.fileno(), 1)
                os.dup2(log.fileno(), 2)
                for index in range(first, len(jobs)):
                    started[0] = index + 1
                    print(json.dumps(answer(jobs[index], log)), file=answers)
                os._exit(0)
            if not os.wait()[1]:
                break
            if started[0] > first + 1:  # an earlier job may have damaged the heap
                started[0] -= 1
            else:
                log.seek(0)
                said = log.read().decode(errors="replace")
                print(json.dumps([None, "crashed", said]), file=answers)


if __name__ == "__main__":
    main()
