"""Reads arrays piece by piece, so that memory does not grow with a file. It never unpickles."""

from __future__ import annotations

import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from math import prod
from tokenize import TokenError
from typing import IO, NamedTuple, TypeAlias
from zipfile import BadZipFile, ZipFile, is_zipfile

import numpy as np
from numpy.lib import format as npy

from tracer.ir.errors import InputError
from tracer.meanings.meaning import Array

Sizes: TypeAlias = tuple[int, ...]
_Opener: TypeAlias = Callable[[], AbstractContextManager[IO[bytes]]]

_PLAIN = "biufcSU"  # NumPy's kinds of numbers and text
# zipfile raises RuntimeError for a password, and for a compression that it lacks.
_DAMAGE = (ValueError, EOFError, BadZipFile, zlib.error, RuntimeError, SyntaxError, TokenError)


class LazyArray(NamedTuple):
    """An array that is read on demand. It may hold many samples, one after another."""

    shape: Sizes
    pieces: Callable[[Sizes, int], Iterator[Array]]  # some of one shape, in row-major order


class ArrayGroup(NamedTuple):
    """The arrays of one file or one Python object, by the names that they have there."""

    name: str
    stacks: dict[str, LazyArray]


def in_memory(array: Array, name: str) -> LazyArray:
    _check_plain(array.dtype, name)
    return LazyArray(
        array.shape, lambda shape, count: map(np.asarray, array.reshape(count, *shape))
    )


def in_file(path: str) -> ArrayGroup:
    """An .npz or an .npy file, whatever it is called. Only its headers are read now."""
    with _reading(path):
        if not is_zipfile(path):
            stem = os.path.splitext(os.path.basename(path))[0]
            size = os.path.getsize(path)
            return ArrayGroup(path, {stem: _stack(lambda: open(path, "rb"), size, path)})
        with ZipFile(path) as archive:
            members = [(one.filename, one.file_size) for one in archive.infolist()]
        stacks = {
            name.removesuffix(".npy"): _stack(partial(_member, path, name), size, path)
            for name, size in members
        }
    if not stacks:
        raise InputError(f"{path} holds no arrays")
    return ArrayGroup(path, stacks)


@contextmanager
def _member(path: str, name: str) -> Iterator[IO[bytes]]:
    with ZipFile(path) as archive, archive.open(name) as file:
        yield file


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    except _DAMAGE:
        cause = "is not an .npz or .npy file as NumPy writes them, or is damaged"
        raise InputError(f"{path} {cause}") from None


def _stack(opened: _Opener, size: int, path: str) -> LazyArray:
    with opened() as file:
        is_old = npy.read_magic(file)[0] == 1
        read_header = npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0
        whole, is_transposed, dtype = read_header(file)
        start = file.tell()
    _check_plain(dtype, path)
    if min(whole, default=0) < 0 or start + prod(whole) * dtype.itemsize > size:
        raise InputError(f"{path} is cut short: it lacks a part of an array of {list(whole)}")

    def pieces(shape: Sizes, count: int) -> Iterator[Array]:
        with _reading(path), opened() as file:
            if is_transposed:  # each sample is spread over the whole file
                array = npy.read_array(file, allow_pickle=False)
                yield from in_memory(array, path).pieces(shape, count)
                return
            file.read(start)
            for _ in range(count):
                yield np.frombuffer(file.read(prod(shape) * dtype.itemsize), dtype).reshape(shape)

    return LazyArray(whole, pieces)


def _check_plain(dtype: np.dtype[np.generic], name: str) -> None:
    if dtype.hasobject:
        advice = "samples of unlike sizes can go in a folder, one to a file"
        raise InputError(f"{name} holds Python objects, which are never unpickled; {advice}")
    if dtype.kind not in _PLAIN:
        raise InputError(f"{name} holds {dtype}, which is neither numbers nor text")
