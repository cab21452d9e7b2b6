"""`diff --run`: reads the user's data, compares the two models, and then runs them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from tracer.analyses.caches import caches
from tracer.compare.measured import Measurement
from tracer.compare.models import Progress, compare
from tracer.compare.pairing.plans import Interfaces
from tracer.compare.pairing.ports import check_mapping
from tracer.compare.pairing.sizing import Sizing
from tracer.compare.record import Comparison
from tracer.engine.naming import value_name
from tracer.engine.record import Options, Trace
from tracer.ir.errors import InputError
from tracer.ir.graph import Model
from tracer.running.data.images import ImageSettings
from tracer.running.data.reading import SampleStream, SampleTracker, read_data
from tracer.running.measure import measure
from tracer.running.process import RunSettings


class RunRequest(Struct, frozen=True):
    """How the user wants the models run."""

    data: object = None
    images: ImageSettings = field(default_factory=ImageSettings)
    settings: RunSettings = field(default_factory=RunSettings)
    tolerance: float | None = None
    bar: SampleTracker | None = None

    def __post_init__(self) -> None:
        if self.tolerance is not None and not 0 <= self.tolerance < math.inf:
            raise InputError("--tolerance must be a number of at least 0")
        if self.data is None and self.images != ImageSettings():
            raise InputError("a size, scale, mean or colour order is for the images of --data")


def request_from(
    data: object,
    images: Mapping[str, float | Sequence[float]],
    tolerance: float | None,
    seed: int | None,
    timeout: float | None,
) -> RunRequest:
    """The request for the arguments of `tracer.diff`."""
    if unknown := images.keys() - (names := ImageSettings.__struct_fields__):
        raise InputError(f"images has {min(unknown)!r}, and takes only {', '.join(names)}")
    try:
        lists = {key: list(map(float, np.ravel(one))) for key, one in images.items()}
        (scale,), (bgr,) = lists.get("scale", [None]), lists.get("bgr", [0])
        size = list(map(int, lists["size"])) if "size" in lists else None
    except (ValueError, TypeError, OverflowError):
        raise InputError("images takes numbers, and only one for the scale") from None
    image_settings = ImageSettings(size, scale, lists.get("mean"), lists.get("std"), bool(bgr))
    settings = RunSettings(RunSettings().timeout if timeout is None else timeout, seed=seed or 0)
    return RunRequest(data, image_settings, settings, tolerance)


def compare_and_run(
    before: Model,
    after: Model,
    options: Options,
    mapping: Mapping[str, str],
    request: RunRequest,
    progress: Progress | None = None,
) -> tuple[Comparison, Measurement]:
    data = SampleStream()
    if request.data is not None:
        stated = _as_both_take(before, after, options, mapping)
        data = replace(read_data(request.data, stated, request.images, after), bar=request.bar)
        # A prompt must not size the comparison of a decoder: that is of a step, with a cache.
        options = options if _lacks_cache(data, stated) else data.sizing(options, before)
    comparison = compare(before, after, options, mapping, progress)
    return comparison, measure(comparison, data, request.settings, request.tolerance, progress)


def _as_both_take(
    before: Model, after: Model, options: Options, mapping: Mapping[str, str]
) -> Trace:
    """A trace of before, at the sizes that the user or either file has fixed."""
    check_mapping(before, after, mapping)
    interfaces = Interfaces(before, after, options)
    if all(fact.size is not None for fact in interfaces.inputs[0]):
        return interfaces.traces[0]
    return Sizing(interfaces, next(interfaces.plans(mapping))).unlinked.before


def _lacks_cache(data: SampleStream, trace: Trace) -> bool:
    """Whether the model takes a growing cache that the data has no value for."""
    given = {value_name(one) for one in trace.model.graph.inputs if one.id in data.first.arrays}
    if len(trace.main.inputs) == len(given):
        return False
    appended = (one for cache in caches(trace) if cache.is_appended for one in cache.tensors)
    return any(one.name not in given for one in appended)
