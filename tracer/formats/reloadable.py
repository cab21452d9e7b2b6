"""A model that a program has loaded, with what a runtime needs to load the same one later."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from msgspec import field
from msgspec.structs import asdict, replace

from tracer.formats.source import Bytes, Choices
from tracer.formats.stamps import Stamps, files_under, stamps_of
from tracer.ir.errors import InputError
from tracer.ir.graph import Model


class ReloadableModel(Model, eq=False):
    """A model that the Python API has read, and how to find or write its files again."""

    choices: Choices = field(default_factory=Choices)
    stamps: Stamps = field(default_factory=dict)  # of its files, as it was read
    # For a framework's object: the files that it would be, by name. The model's own is the first.
    files: Mapping[str, Bytes] = field(default_factory=dict)
    path: str = ""  # the working directory may change


def from_file(model: Model, choices: Choices) -> ReloadableModel:
    files = map(os.path.abspath, files_under([model.name], [model]))
    stamps, path = stamps_of(list(files)), os.path.abspath(model.name)
    return replace(from_memory(model, choices, {}), stamps=stamps, path=path)


def from_memory(model: Model, choices: Choices, files: Mapping[str, Bytes]) -> ReloadableModel:
    return ReloadableModel(**asdict(model), choices=choices, files=files)


@contextmanager
def on_disk(model: Model) -> Iterator[None]:
    """Inside this context, the model's name is a path to its file. Raises InputError."""
    from tempfile import TemporaryDirectory

    if not isinstance(model, ReloadableModel) or not (model.files or model.path):
        is_layers = any(node.dialect == "keras" for node in model.graph.nodes)
        way = "pass (model, example_inputs)" if is_layers else "save it, and pass the path"
        raise InputError(f"{model.name} cannot be run as it is; {way}")
    if stamps_of(list(model.stamps)) != model.stamps:
        raise InputError(f"{model.name} has changed since it was loaded, and only files are run")
    name = model.name
    with TemporaryDirectory(prefix="trace-", ignore_cleanup_errors=True) as folder:
        paths = [os.path.join(folder, file) for file in model.files]
        for path, content in zip(paths, model.files.values()):
            with open(path, "wb") as file:
                file.write(content)
        if paths or os.path.abspath(name) != model.path:
            model.name = paths[0] if paths else model.path
        try:
            yield
        except InputError as error:
            raise InputError(str(error).replace(model.name, name)) from None
        finally:
            model.name = name
