"""Writing a file that the user asked for: whole or not at all, and never over an input."""

from __future__ import annotations

import os
import secrets
import shutil
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from tracer.ir.errors import InputError
from tracer.ir.graph import Model


def files_of(model: Model) -> list[str]:
    """The model's own path, and those of its weight files."""
    from tracer.formats.detect.folders import model_in

    file = model_in(model.name) if os.path.isdir(model.name) else model.name
    return [file, *(os.path.join(os.path.dirname(file), name) for name in model.weight_files)]


def check_target(path: str, *, force: bool, inputs: Iterable[str] = ()) -> None:
    """Refuses a path that `save` would refuse, so that a command can stop before its work."""
    if os.path.isdir(path):
        raise InputError(f"{path} is a folder; name a file to write")
    if not os.path.isdir(os.path.dirname(path) or "."):
        raise InputError(f"cannot write {path}: there is no folder {os.path.dirname(path)}")
    if not os.path.lexists(path):
        return
    if os.path.exists(path):
        if any(os.path.samefile(path, one) for one in inputs if os.path.exists(one)):
            raise InputError(f"{path} is part of the input, which is never changed")
        if not os.path.isfile(path):
            raise InputError(f"{path} is not a regular file")
    if not force:
        raise InputError(f"{path} exists; --force replaces it")


def save(
    path: str, data: bytes | Iterable[bytes], *, force: bool, inputs: Iterable[str] = ()
) -> None:
    """Writes a draft beside `path`, and renames it once it is whole. A link is not followed."""
    check_target(path, force=force, inputs=inputs)
    draft = os.path.join(os.path.dirname(path), f".trace-{secrets.token_hex(8)}")
    try:
        replaces = os.path.exists(path)
        opener = partial(os.open, mode=0o600 if replaces else 0o666)
        with open(draft, "xb", opener=opener) as file:
            if replaces:
                _copy_access(path, draft)
            file.writelines([data] if isinstance(data, bytes) else data)
        os.replace(draft, path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    finally:
        with suppress(OSError):
            os.unlink(draft)


def _copy_access(old: str, draft: str) -> None:
    """Opens the draft to those who could read the old file, and to nobody else."""
    status, is_same_group = os.stat(old), True
    if sys.platform != "win32":
        with suppress(OSError):  # only root can give a file away
            os.chown(draft, status.st_uid, -1)
        with suppress(OSError):
            os.chown(draft, -1, status.st_gid)
        is_same_group = os.stat(draft).st_gid == status.st_gid
    with suppress(OSError):  # some file systems have no modes; elsewhere the draft stays private
        if is_same_group:
            shutil.copystat(old, draft)  # with its access control list
        else:
            os.chmod(draft, status.st_mode & stat.S_IRWXU)
