"""The .pt2 archives of torch.export. Their pickled members are never opened."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any

from tracer.formats.archive import Archive
from tracer.formats.json_text import parse_object
from tracer.formats.source import Bytes, Choices, Source, other_signatures
from tracer.formats.torch.graphs import ProgramReader
from tracer.formats.torch.sizes import guards_of
from tracer.formats.torch.weights import TorchWeights
from tracer.formats.usage import LONGEST_TEXT, about_of, text_or_size
from tracer.ir.errors import InputError
from tracer.ir.graph import About, Model

SCHEMA_MAJOR = 8
_BEFORE_2_8 = "serialized_exported_program.json"
_MOST_EXTRA_FILES = 100
_OP = rb'"target": "(?P<type>[^"]*)"'
# In a size, or as the key of its range.
_SYMBOL = re.compile(rb"""(?<=Symbol\(')s\d+(?=')|(?<=")s\d+(?=": \{"min_val")""")
# How JSON of the wrong structure shows itself.
_DAMAGE = (LookupError, TypeError, ValueError, AttributeError, OverflowError, RecursionError)


def read(source: Source, choices: Choices, symbols: Mapping[str, str] = {}) -> Model:
    """`symbols` has names for those that export has numbered, such as s77."""
    archive = Archive(source.data)
    members = _programs(archive)
    name = choices.signature or ("model" if "model" in members else next(iter(members)))
    if name not in members:
        raise InputError(f"the archive has no program {name!r}; it has {', '.join(members)}")
    try:
        text = archive.unpacked(members[name])
        document = parse_object(_renamed(text, symbols), "the archive's program", _OP)
        root = members[name].rpartition("models/")[0]
        model = _model(document, TorchWeights(archive, root, name))
    except InputError:
        raise
    except _DAMAGE as error:
        what = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"the program in this .pt2 archive is damaged: {what}") from error
    model.about = partial(_about, archive, root, _versions(document), document.get("torch_version"))
    model.choices_taken = {"signature"}
    if not choices.signature:
        others = [other for other in members if other != name]
        model.notices = [*model.notices, *other_signatures(f"the program {name}", others)]
    return model


def _renamed(text: Bytes, symbols: Mapping[str, str]) -> Bytes:
    names = {old.encode(): new.encode() for old, new in symbols.items()}
    return _SYMBOL.sub(lambda found: names.get(found[0], found[0]), text) if names else text


def _versions(document: Any) -> dict[str, object]:
    schema, opsets = document["schema_version"], document.get("opset_version")
    stated = opsets.items() if isinstance(opsets, dict) else ()
    own = {"schema": f"{schema['major']}.{schema.get('minor', 0)}"}
    return own | {f"{name} opset": version for name, version in stated}


def _about(archive: Archive, root: str, versions: dict[str, object], saver: object) -> About:
    """The metadata is what `torch.export.save` was given as `extra_files`."""
    stated, folder = {}, f"{root}extra/"
    for name in [name for name in archive.names if name.startswith(folder)][:_MOST_EXTRA_FILES]:
        with suppress(InputError):
            stated[name.removeprefix(folder)] = text_or_size(archive.read(name, LONGEST_TEXT))
    return about_of(["PyTorch", saver], versions, stated)


def _programs(archive: Archive) -> dict[str, str]:
    """The member that holds each program, by the program's name."""
    found = {name: member for member in archive.names if (name := _program_in(member))}
    if not found:
        raise InputError(
            "this .pt2 archive holds no graph, as with AOTInductor's compiled packages: "
            "save the exported program with torch.export.save"
        )
    return found


def _program_in(member: str) -> str | None:
    """The name of the program that a member of the archive holds, if it holds one."""
    *folders, file = member.split("/")
    if file == _BEFORE_2_8:
        return "model"
    is_program = folders[-1:] == ["models"] and len(folders) <= 2 and file.endswith(".json")
    return file.removesuffix(".json") if is_program else None


def _model(document: Any, weights: TorchWeights) -> Model:
    version = document["schema_version"]
    if not isinstance(version, dict) or version["major"] > SCHEMA_MAJOR:
        raise InputError(
            f"this .pt2 archive has the schema version {version}, which trace does not read: "
            "export the model with torch.onnx.export and trace the .onnx file"
        )
    graph = ProgramReader(document, weights).main()
    saver = str(document.get("torch_version", "")).partition("+")[0]
    description = f"torch.export program, PyTorch {saver}" if saver else "torch.export program"
    guards = guards_of(document, graph.inputs)
    return Model("torch", description, graph, notices=weights.notices(), guards=guards)
