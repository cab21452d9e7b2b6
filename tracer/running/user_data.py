"""The inputs of --data, and the sizes that they set."""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from zipfile import BadZipFile

import numpy as np

from tracer.engine.input_shapes import may_be_shape, shapes_by_input, with_inputs
from tracer.engine.naming import named, title
from tracer.engine.record import Options
from tracer.ir.errors import InputError
from tracer.ir.graph import Model
from tracer.meanings.meaning import Array


def read_data(path: str, model: Model) -> dict[str, Array]:
    """The arrays of an .npz file, by the ids of the inputs that they are named after."""
    arrays, inputs = _arrays(path), model.graph.inputs
    if len(arrays) == len(inputs) == 1:
        return {inputs[0].id: next(iter(arrays.values()))}
    choices = [*inputs, *model.graph.optional_inputs]
    return {named(name, choices, "input").id: array for name, array in arrays.items()}


def _arrays(path: str) -> dict[str, Array]:
    try:
        with open(path, "rb") as file:
            loaded = np.load(file, allow_pickle=False)
            arrays = {"arr_0": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except (ValueError, EOFError, BadZipFile, zlib.error):
        arrays = {}
    if not arrays or not all(isinstance(one, np.ndarray) for one in arrays.values()):
        raise InputError(f"{path} is not an .npz file of plain arrays, as np.savez writes")
    return arrays


def sized_by(data: Mapping[str, Array], options: Options, model: Model) -> Options:
    """The options with the data's shapes, for each input whose shape the file leaves open."""
    given, inputs = shapes_by_input(options, model.graph), {}
    for value in (*model.graph.inputs, *model.graph.optional_inputs):
        stated = value.declared.shape if value.declared else None
        if value.id not in data:
            continue
        shape = data[value.id].shape
        if value in given and not may_be_shape(given[value], shape):
            raise InputError(f"--data has {list(shape)} for {title(value)}, and --input differs")
        if shape == stated:
            continue
        fixed = [(a, b) for a, b in zip(stated or (), shape) if isinstance(a, int) and a >= 0]
        if stated is not None and (len(stated) != len(shape) or any(a != b for a, b in fixed)):
            wanted = [size if isinstance(size, int) else "?" for size in stated]
            raise InputError(f"--data has {list(shape)} for {title(value)}, which takes {wanted}")
        inputs[title(value)] = list(shape)
    return with_inputs(options, model.graph, inputs)
