"""Core ML, on macOS. It shows a model's outputs, and nothing between."""

from __future__ import annotations

import numpy as np

from tracer.frameworks.runtimes.blame import runtime_call
from tracer.frameworks.runtimes.job import Run, Seen, Subject


def observe(subject: Subject, run: Run) -> dict[str, Seen]:
    import coremltools

    with runtime_call():
        model = coremltools.models.MLModel(
            subject.model.name, compute_units=coremltools.ComputeUnit.CPU_ONLY
        )
        results = model.predict(dict(run.feeds))
    arrays = {key: one for key in run.wanted if isinstance(one := results.get(key), np.ndarray)}
    # A prediction widens float16, so its types are not the model's.
    return {key: Seen(None, array.shape, array) for key, array in arrays.items()}
