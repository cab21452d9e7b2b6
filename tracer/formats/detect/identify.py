"""Names a file's kind from its first bytes, after undoing gzip and text encodings."""

from __future__ import annotations

import re

from msgspec.structs import replace

from tracer.formats.detect import kinds
from tracer.formats.detect.encodings import HEAD, plain_text, wide_encoding
from tracer.formats.detect.kinds import FileKind
from tracer.formats.detect.messages import message_kind
from tracer.formats.source import GZIP_MAGIC, LFS_POINTER, Bytes, Source
from tracer.ir.errors import InputError

# (offset, bytes, kind). A negative offset counts from the end.
MAGIC = (
    (4, b"TFL3", kinds.TFLITE),
    (4, b"ORTM", kinds.ORT),
    (4, b"ET12", kinds.EXECUTORCH),
    (0, LFS_POINTER, kinds.LFS_POINTER),
    (0, b"\x89HDF\r\n\x1a\n", kinds.HDF5),
    (512, b"\x89HDF\r\n\x1a\n", kinds.HDF5),
    (0, b"ML\xefR", kinds.MLIR_BYTECODE),
    (0, b"GGUF", kinds.GGUF),
    (0, b"\x93NUMPY", kinds.NUMPY),
    (0, b"\xdd\x85\x76\x00", kinds.NCNN_BINARY),
    (0, b"\x80\x02\x8a\x0a", kinds.PICKLE),  # torch.save before it wrote zip archives
    (0, b"\x80\x02c", kinds.PICKLE),
    (0, b"\x80\x03c", kinds.PICKLE),
    (0, b"\x80\x02}q", kinds.PICKLE),
    (0, b"\x80\x03}q", kinds.PICKLE),
    (0, b"\x80\x04\x95", kinds.PICKLE),
    (0, b"\x80\x05\x95", kinds.PICKLE),
    (5, b'\0\0\0{"', kinds.SAFETENSORS),
    *[(4, b"\0\0\0\0{" + more, kinds.SAFETENSORS) for more in (b"}", b" ", b"\n")],
    (-8, b"\x57\xfb\x80\x8b\x24\x75\x47\xdb", kinds.CHECKPOINT),
    (257, b"ustar", kinds.PACKED),
    (4, b"1AY&SY", kinds.PACKED),
    (0, b"\xfd7zXZ", kinds.PACKED),
    (0, b"\x28\xb5\x2f\xfd", kinds.PACKED),
    (0, b"7z\xbc\xaf", kinds.PACKED),
    (0, b"Rar!\x1a\x07", kinds.PACKED),
    (0, b"PK\x05\x06", kinds.ZIP),  # an empty one
    (0, GZIP_MAGIC, kinds.GZIP),
    (0, b"ftrt\0", kinds.TENSORRT),
    (0, b"ptrt\0", kinds.TENSORRT),
    (0, b"\0\x05\x16\x07\0\x02", kinds.APPLE_DOUBLE),
    (0, b"\x89PNG", kinds.IMAGE),
    (6, b"Exif\0", kinds.IMAGE),
    (6, b"JFIF", kinds.IMAGE),
)

# (the end of a member's name, kind), first match wins.
MEMBERS = (
    ("/archive_format", kinds.TORCH_EXPORT),
    ("serialized_exported_program.json", kinds.TORCH_EXPORT),
    ("/constants.pkl", kinds.TORCHSCRIPT),
    ("/data.pkl", kinds.PICKLE),
    (".npy", kinds.NUMPY),
)

_ATTRIBUTES_WITHIN = 1 << 22  # bytes; Keras writes those of an HDF5 file ahead of its weights
_OWN_FILES = re.compile(r"^assets/|^[^/]+/extra/")  # where Keras and TorchScript keep any file

# Logs hold bells, backspaces, form feeds and colour escapes, so those do not count.
_CONTROL = re.compile(rb"[\x00-\x06\x0e-\x1a\x1c-\x1f]")


def identify(source: Source) -> tuple[FileKind, Source]:
    """The file's kind, and the source for its reader: unpacked, and if text, plain UTF-8."""
    if source.data[:3] == GZIP_MAGIC:
        from tracer.formats.archive import gunzipped

        unpacked, is_whole = gunzipped(source.data, source.name)
        if not is_whole:
            return kinds.TRUNCATED_GZIP, replace(source, data=unpacked)
        path = source.path and source.path.removesuffix(".gz")
        source = replace(source, data=unpacked, path=path)
    data = source.data
    kind = _magic_kind(data)
    if kind is not None:
        return kind, source
    encoding = wide_encoding(data[:HEAD])
    # ONNX opens with a backspace, and a long first name may leave it no other control byte.
    if encoding is None and (data[:1] == b"\x08" or _CONTROL.search(data[:HEAD])):
        kind = message_kind(data)
        # A log may hold a stray control byte, where weights hold one in ten.
        if kind is not None or len(_CONTROL.findall(data[:HEAD])) * 100 > len(data[:HEAD]):
            return kind or kinds.OTHER_BINARY, source

    from tracer.formats.detect.texts import text_kind

    text = plain_text(data, encoding, source.name)
    return text_kind(text), replace(source, data=text)


def _magic_kind(data: Bytes) -> FileKind | None:
    if not len(data):
        return kinds.EMPTY
    if data[:4] == b"PK\x03\x04":
        return _archive_kind(data)
    for offset, magic, kind in MAGIC:
        if data[offset : offset + len(magic) or None] == magic:
            is_model = kind is kinds.HDF5 and data.find(b"model_config", 0, _ATTRIBUTES_WITHIN) > 0
            return kinds.KERAS_H5 if is_model else kind
    return None


def _archive_kind(data: Bytes) -> FileKind:
    from tracer.formats.archive import Archive

    try:
        names = Archive(data).names
    except InputError:
        return kinds.TRUNCATED_ZIP
    kind = next((kind for end, kind in MEMBERS if any(name.endswith(end) for name in names)), None)
    if kind is kinds.TORCH_EXPORT:
        return kind
    if "config.json" in names and "metadata.json" in names:
        kind = kinds.KERAS
    # A zipped folder may have a config, a pickle or sample arrays beside its model.
    beside = (name for name in names if not _OWN_FILES.search(name))
    return kinds.ZIP if kind is None or any(map(kinds.may_name_model, beside)) else kind
