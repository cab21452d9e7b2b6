"""Core ML, on macOS. It shows a model's outputs, and nothing between."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from tracer.frameworks.runtimes.protocol import Array, LoadedModel, Run, RuntimeTensor, WorkerModel
from tracer.frameworks.runtimes.refusals import runtime_call


def prepare(subject: WorkerModel, run: Run) -> LoadedModel:
    import coremltools

    with runtime_call():
        model = coremltools.models.MLModel(
            subject.model.name, compute_units=coremltools.ComputeUnit.CPU_ONLY
        )

    def observe(feeds: Mapping[str, Array]) -> dict[str, RuntimeTensor]:
        with runtime_call():
            results = model.predict(dict(feeds))
        arrays = {key: a for key in run.wanted if isinstance(a := results.get(key), np.ndarray)}
        # A prediction widens float16, so its types are not the model's.
        return {key: RuntimeTensor(None, array.shape, array) for key, array in arrays.items()}

    return LoadedModel(observe)
