"""Writes the weights of decoder.pt2 as decoder.safetensors, and in float16 as decoder.gguf."""

from pathlib import Path

import gguf
import numpy as np
import torch
from safetensors.numpy import save_file

HERE = Path(__file__).parent


def main() -> None:
    state = torch.export.load(HERE / "decoder.pt2").state_dict
    weights = {name: tensor.detach().numpy() for name, tensor in state.items()}
    save_file(weights, HERE / "decoder.safetensors", {"format": "pt"})
    writer = gguf.GGUFWriter(HERE / "decoder.gguf", "sample")
    writer.add_block_count(1)
    for name, array in weights.items():
        array = array.astype(np.float16) if array.ndim > 1 else array
        if name.startswith("qkv"):
            for letter, part in zip("qkv", np.split(array, 3)):
                writer.add_tensor(name.replace("qkv", f"blk.0.attn_{letter}"), part)
        else:
            writer.add_tensor(name, array)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
