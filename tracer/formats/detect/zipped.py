"""Finds the one model in a zip archive, such as a zipped SavedModel or TFJS folder."""

from __future__ import annotations

import posixpath

from tracer.formats.archive import Archive
from tracer.formats.detect import kinds
from tracer.formats.detect.folders import SAVED_MODEL_FILES, several_models
from tracer.formats.detect.identify import identify
from tracer.formats.source import GZIP_MAGIC, Bytes, Source
from tracer.ir.errors import InputError

HEAD = 1 << 16  # the bytes by which a member is told
MOST_PROBED = 2000  # members; the largest TFJS models have a few hundred shards
# These cannot be told by their first bytes: JSON keys come in any order, and zips list last.
_KNOWN_BY_NAME = ("model.json", ".keras", ".pt2")


def model_in_zip(source: Source) -> Source:
    archive, name = Archive(source.data), source.name
    # Windows' Compress-Archive once wrote backslashes.
    members = {posixpath.normpath(one.replace("\\", "/")): one for one in archive.names}
    shown = [path for path in members if not _is_hidden(path)]
    models = [path for path in shown if posixpath.basename(path) in SAVED_MODEL_FILES]
    if not models:
        heads = ((path, archive.head(members[path], HEAD)) for path in shown[:MOST_PROBED])
        found = {path: _is_secondary(head) for path, head in heads if _is_model(path, head)}
        models = [path for path, is_secondary in found.items() if not is_secondary] or list(found)
    if not models:
        raise InputError(f"{name} is a zip archive with no model in it")
    if len(models) > 1:
        raise several_models(name, models, "unpack it and give one of them")
    folder = posixpath.dirname(models[0])

    def neighbour(relative: str) -> Bytes | None:
        member = members.get(posixpath.normpath(posixpath.join(folder, relative)))
        return None if member is None else archive.unpacked(member)

    return Source(archive.unpacked(members[models[0]]), f"{name}/{models[0]}", neighbour)


def _is_hidden(path: str) -> bool:
    """macOS adds a `__MACOSX/._NAME` for each file."""
    return any(part.startswith((".", "__MACOSX")) for part in path.split("/"))


def _is_model(member: str, head: bytes) -> bool:
    """Whether a member is a model, by its name and its first bytes."""
    if member.endswith(_KNOWN_BY_NAME):
        return True
    if head.startswith(GZIP_MAGIC):
        return kinds.may_name_model(member)
    if head.startswith(b"PK") or member.endswith("Manifest.json"):
        return False
    kind = identify(Source(head))[0]
    is_meant = member.endswith(kinds.SURE_ENDINGS) and kind is kinds.LFS_POINTER
    return kind.is_model or is_meant or (kind is kinds.MLIR_IN_LOG and member.endswith(".mlir"))


def _is_secondary(head: bytes) -> bool:
    """Whether any other model in the archive wins over this one, such as a .h5 or a pickle."""
    if head.startswith((b"PK", GZIP_MAGIC)):
        return False
    kind = identify(Source(head))[0]
    return kind in (kinds.KERAS_H5, kinds.LFS_POINTER) or (kind.is_model and kind.reader is None)
