"""Runs a model in ncnn, which calls its tensors blobs."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from tracer.frameworks.originals import folder_of
from tracer.frameworks.runtimes.protocol import Array, LoadedModel, Run, RuntimeTensor, WorkerModel
from tracer.frameworks.runtimes.refusals import RuntimeRefusal, runtime_call

# Each would change a blob's shape or its precision with the processor.
_SWITCHED_OFF = (
    *("use_packing_layout", "use_vulkan_compute", "use_bf16_storage"),
    *("use_fp16_packed", "use_fp16_storage", "use_fp16_arithmetic"),
)


def prepare(subject: WorkerModel, run: Run) -> LoadedModel:
    import ncnn

    net = ncnn.Net()
    for option in _SWITCHED_OFF:
        setattr(net.opt, option, False)
    net.opt.lightmode = run.outputs_only  # it frees each blob after its last use
    if net.load_param_mem(subject.source.text()):
        raise RuntimeRefusal("ncnn cannot load the .param file")
    files = [os.path.join(folder_of(subject.source), name) for name in subject.model.weight_files]
    if net.load_model(files[0] if files else os.devnull):
        raise RuntimeRefusal("ncnn cannot load the weights")
    return LoadedModel(partial(_observed, net, run.wanted))


def _observed(
    net: Any, wanted: Sequence[str], feeds: Mapping[str, Array]
) -> dict[str, RuntimeTensor]:
    import ncnn

    found = {}
    with net.create_extractor() as extractor:
        for key, feed in feeds.items():
            kept = np.ascontiguousarray(feed)  # a Mat borrows the memory until it is cloned
            with runtime_call():
                extractor.input(key, ncnn.Mat(kept).clone())
        for key in wanted:
            status, blob = extractor.extract(key)
            if status or blob.empty():
                raise RuntimeRefusal(f"ncnn cannot compute the blob {key} (status {status})")
            array = np.array(blob)
            found[key] = RuntimeTensor(None, array.shape, array)
    return found
