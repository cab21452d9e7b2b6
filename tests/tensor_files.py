"""Writes safetensors and GGUF files with their makers' packages."""

import gguf
import numpy as np
from safetensors.numpy import save_file


def safetensors_file(path, tensors, **metadata):
    arrays = {name: np.array(array, order="C") for name, array in tensors.items()}
    save_file(arrays, path, metadata or None)
    return path


def gguf_file(path, tensors, kind=None, words=(), **options):
    """Matrices are quantised to `kind`."""
    writer = gguf.GGUFWriter(path, "llama", **options)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_token_list(list(words))
    for name, array in tensors.items():
        if kind and array.ndim > 1:
            code = gguf.GGMLQuantizationType[kind]
            writer.add_tensor(name, gguf.quantize(array, code), raw_dtype=code)
        else:
            writer.add_tensor(name, np.ascontiguousarray(array))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
