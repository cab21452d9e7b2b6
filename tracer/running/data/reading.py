"""Opens whatever the user gives as data: a file, a folder, arrays, or an iterable of samples."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from functools import cached_property
from itertools import chain
from typing import Any, TypeAlias

import numpy as np
from msgspec import Struct, field

from tracer.engine.input_shapes import with_inputs
from tracer.engine.naming import by_name, value_name
from tracer.engine.record import Options, Trace
from tracer.engine.run import run
from tracer.facts.fact import Shape
from tracer.ir.dtypes import FLOATS, INTEGERS
from tracer.ir.errors import InputError
from tracer.ir.graph import Model, Value
from tracer.running.data.arrays import ArrayGroup, LazyArray, in_file, in_memory
from tracer.running.data.cutting import CallInputs, SampleCutter
from tracer.running.data.images import SUFFIXES, ImageReader, ImageSettings, is_image
from tracer.running.scales import ValueRange, range_of

SampleTracker: TypeAlias = Callable[[Iterator[CallInputs], int | None], Iterator[CallInputs]]


class SampleStream(Struct, frozen=True):
    """A stream of samples, which can be read once. Without data, it has one empty sample."""

    first: CallInputs = field(default_factory=lambda: CallInputs("", {}))
    rest: Iterable[CallInputs] = ()
    count: int | None = 1  # None if that is not known
    source: str | None = None  # what was read, and how
    bar: SampleTracker | None = None  # shows the progress

    def __iter__(self) -> Iterator[CallInputs]:
        samples = chain([self.first], self.rest)
        return self.bar(samples, self.count) if self.bar else samples

    def sizing(self, options: Options, model: Model) -> Options:
        """The options with the first sample's shapes, where the file leaves one open."""
        graph, arrays = model.graph, self.first.arrays
        shapes = {
            value_name(value): list(arrays[value.id].shape)
            for value in (*graph.inputs, *graph.optional_inputs)
            if value.id in arrays
            if arrays[value.id].shape != (value.declared and value.declared.shape)
        }
        return with_inputs(options, graph, shapes) if shapes else options


def read_data(
    given: object,
    trace: Trace,
    images: ImageSettings,
    other: Model | None = None,
    *,
    splits: bool = True,
) -> SampleStream:
    """Opens the data. Samples must fit `trace`'s inputs. `other` may say how images are fed."""
    reader = _DataReader(trace, [trace.model, *filter(None, [other])], images, splits)
    cutter, rows, name = reader.cutter, None, "the data"
    groups: Iterable[ArrayGroup]
    if isinstance(given, str | os.PathLike):
        files = _files(name := os.fspath(given))
        are_images = _is_image_file(files[0])
        # A file that does not fit is refused now, and not after an hour of the others.
        rows = len(files) if are_images else sum(map(cutter.rows, reader.of_files(files)))
        groups = reader.of_files(files)
    elif isinstance(given, Mapping) or _is_array(given) or _is_picture(given):
        groups = [reader.of_object(given, "data")]
        rows = sum(map(cutter.rows, groups))
    elif isinstance(given, Iterable):
        groups = (reader.of_object(one, f"data[{at}]") for at, one in enumerate(given))
    else:
        kinds = "a path, an array, arrays by name, or an iterable of samples"
        raise InputError(f"data is {kinds}, and not of type {type(given).__name__}")
    samples = cutter.samples(groups)
    if (first := next(samples, None)) is None:
        raise InputError(f"{name} has no samples")
    if "images" in vars(reader):
        name += f" ({reader.images[1].describe()})"
    elif images != ImageSettings():
        raise InputError(f"a size, scale, mean or colour order is for images, and {name} has none")
    return SampleStream(first, samples, rows and -(-rows // cutter.batch), name)


class _DataReader:
    def __init__(
        self, trace: Trace, models: Sequence[Model], settings: ImageSettings, splits: bool
    ) -> None:
        self._trace, self._models, self._settings = trace, models, settings
        graph = trace.model.graph
        self._refs = {ref.native: ref for ref in trace.main.inputs}
        shapes: dict[Value, Shape | None] = {
            value: self._refs[value].fact.shape if value in self._refs else None
            for value in (*graph.inputs, *graph.optional_inputs)
        }
        weights = {one.value for one in graph.buffers if not one.is_argument}
        needed = [value for value in graph.inputs if value not in weights]
        self.cutter = SampleCutter(shapes, needed, splits)

    @cached_property
    def images(self) -> tuple[Value, ImageReader]:
        """The first input that has the shape of an image, and a reader for it."""
        for value in self.cutter.needed:
            if (shape := self.cutter.shapes[value]) and is_image(shape):
                ref = self._refs[value]
                is_float = ref.fact.dtype in FLOATS
                span = self._others_span() if is_float else range_of(ref, self._trace.graph)
                return value, ImageReader(value, shape, span, self._models, self._settings)
        cause = "no input has 3 or 4 axes, with 1, 3 or 4 channels; --input can set a shape"
        raise InputError(f"the data has images, and {cause}")

    def _others_span(self) -> ValueRange | None:
        """The range of real numbers of the other model's image, if it has one that is quantised."""
        for model in self._models[1:]:
            if any(one.declared and one.declared.dtype in INTEGERS for one in model.graph.inputs):
                trace = run(model, Options())
                images = [ref for ref in trace.main.inputs if is_image(ref.fact.shape)]
                return range_of(images[0], trace.graph) if len(images) == 1 else None
        return None

    def of_files(self, files: Sequence[str]) -> Iterator[ArrayGroup]:
        """A group for each file. The .npy files of a folder that are named after inputs are one."""
        names = by_name(self.cutter.needed) if len(self.cutter.needed) > 1 else {}
        beside: dict[str, LazyArray] = {}
        for path, following in zip(files, [*files[1:], None]):
            group = self._of_file(path)
            if not (path.lower().endswith(".npy") and group.stacks.keys() <= names.keys()):
                yield group
            else:
                beside |= group.stacks
            folder = os.path.dirname(path)
            if beside and (following is None or os.path.dirname(following) != folder):
                yield ArrayGroup(folder if len(beside) > 1 else path, beside)
                beside = {}

    def of_object(self, sample: Any, name: str) -> ArrayGroup:
        if isinstance(sample, str | os.PathLike) and not self._takes_text():
            return self._of_file(os.fspath(sample))
        if not isinstance(sample, Mapping):
            # A DataLoader gives a list of tensors, and the labels that end it are left over.
            is_list = isinstance(sample, list) and any(map(_is_array, sample))
            parts = sample if isinstance(sample, tuple) or is_list else [sample]
            if len(parts) == 1 and _is_picture(parts[0]):
                sample = {self.images[0].id: parts[0]}
            else:
                sample = {value.id: part for value, part in zip(self.cutter.needed, parts)}
        names = by_name(list(self.cutter.shapes))
        wanted = [key for key in sample if key in names]
        is_whole = len(wanted) >= len(self.cutter.needed)  # then the rest may be of any type
        keys = wanted if is_whole else sample
        return ArrayGroup(name, {str(key): self._stack(sample[key], name) for key in keys})

    def _of_file(self, path: str) -> ArrayGroup:
        if not _is_image_file(path):
            return in_file(path)
        value, reader = self.images
        return ArrayGroup(path, {value.id: in_memory(reader.read(path), path)})

    def _takes_text(self) -> bool:
        return any(ref.fact.dtype == "string" for ref in self._trace.main.inputs)

    def _stack(self, held: Any, name: str) -> LazyArray:
        if _is_picture(held):
            return in_memory(self.images[1].array(held), name)
        if hasattr(held, "detach"):  # PyTorch's, which may have a gradient or be on a GPU
            held = (held.float() if "bfloat" in str(held.dtype) else held).numpy(force=True)
        try:
            array = np.array(held)  # a copy, since a loader may fill its buffer again
        except (ValueError, TypeError) as error:
            raise InputError(f"{name} is no array: {error}") from None
        if array.dtype.hasobject:
            raise InputError(f"{name} is no array of numbers or text: {type(held).__name__}")
        return in_memory(array.astype(np.float32) if "bfloat" in array.dtype.name else array, name)


def _is_array(held: object) -> bool:
    return hasattr(held, "shape") and hasattr(held, "__array__") and isinstance(held, Sized)


def _is_picture(held: object) -> bool:
    return any(one.__module__ == "PIL.Image" for one in type(held).__mro__)


def _is_image_file(path: str) -> bool:
    return path.lower().endswith(SUFFIXES)


def _files(path: str) -> list[str]:
    """The array files under a folder, or else its images, sorted by name."""
    if not os.path.isdir(path):
        return [path]
    found = []
    for folder, inner, names in os.walk(path):
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        found += [os.path.join(folder, name) for name in sorted(names) if not name.startswith(".")]
    found = list(filter(os.path.isfile, found))
    arrays = [file for file in found if file.lower().endswith((".npy", ".npz"))]
    if files := arrays or list(filter(_is_image_file, found)):
        return files
    raise InputError(f"{path} has no .npy or .npz files, and no images")
