"""Large models as JAX and OpenVINO write them: with attributes, constants, names and locations.

Each is a stack of stages. A stage has sizes of its own, and a few attention or convolution blocks.
`count` is the number of ops in the file, to within one stage.
"""

from __future__ import annotations

import random
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

_SIDE = 8  # of the image, whose pixels are the tokens


class Block(NamedTuple):
    is_attention: bool
    heads: int
    width: int
    hidden: int
    kernel: int


def blocks(count: int, seed: int, scale: int = 1) -> Iterator[Block]:
    choose = random.Random(seed)
    while count > 0:
        heads, repeats = choose.choice([1, 2, 4]), choose.randint(2, 12)
        width = heads * choose.randint(2, 10) * scale
        sizes = heads, width, width * choose.randint(1, 4), choose.choice([1, 3])
        yield from [Block(choose.random() < 0.6, *sizes)] * min(repeats, count)
        count -= repeats


def stablehlo(path: Path, count: int, is_dynamic: bool = False, seed: int = 0) -> None:
    """The text that `jax.export` gives, for narrow layers whose weights are constants.

    With `is_dynamic`, the batch size is a symbol, and the layers are wide and take their weights
    as arguments.
    """
    import jax
    import jax.numpy as jnp

    numbers = np.random.default_rng(seed)

    def weight(*shape: int) -> Any:
        if not is_dynamic:
            return numbers.standard_normal(shape, np.float32)
        wanted.append(jax.ShapeDtypeStruct(shape, np.float32))
        return given.pop() if given else jnp.zeros(shape)

    def dense(x: Any, width: int) -> Any:
        return x @ weight(x.shape[-1], width) + weight(width)

    def norm(x: Any) -> Any:
        centred = x - x.mean(-1, keepdims=True)
        scaled = centred * jax.lax.rsqrt((centred**2).mean(-1, keepdims=True) + 1e-5)
        return scaled * weight(x.shape[-1]) + weight(x.shape[-1])

    def attention(x: Any, block: Block) -> Any:
        normed, split = norm(x), (*x.shape[:2], block.heads, block.width // block.heads)
        query, key, value = (dense(normed, block.width).reshape(split) for _ in range(3))
        scores = jnp.einsum("bqhd,bkhd->bhqk", query, key) * split[-1] ** -0.5
        mixed = jnp.einsum("bhqk,bkhd->bqhd", jax.nn.softmax(scores), value)
        x = x + dense(mixed.reshape(x.shape), block.width)
        return x + dense(jax.nn.gelu(dense(norm(x), block.hidden)), block.width)

    def convolution(x: Any, block: Block) -> Any:
        image, layouts = x.reshape(-1, _SIDE, _SIDE, block.width), ("NHWC", "HWIO", "NHWC")
        for width in (block.hidden, block.width):
            kernel = weight(block.kernel, block.kernel, image.shape[-1], width)
            image = jax.lax.conv_general_dilated(image, kernel, (1, 1), "SAME", None, None, layouts)
            image = jax.nn.relu(image * weight(width) + weight(width))
        return x + image.reshape(x.shape)

    def model(x: Any, weights: list[Any]) -> Any:
        given[:] = weights[::-1]
        for index, block in enumerate(plan):
            with jax.named_scope(f"block_{index}"):
                x = x if x.shape[-1] == block.width else dense(x, block.width)
                x = (attention if block.is_attention else convolution)(x, block)
        return x

    plan = list(blocks(count // 100, seed, 32) if is_dynamic else blocks(count // 74, seed))
    wanted: list[Any] = []  # the types of the weights, in the order of their use
    given: list[Any] = []
    (batch,) = jax.export.symbolic_shape("b") if is_dynamic else (2,)
    tokens = jax.ShapeDtypeStruct((batch, _SIDE * _SIDE, 3), np.float32)
    if is_dynamic:
        jax.eval_shape(model, tokens, [])
    path.write_text(jax.export.export(jax.jit(model))(tokens, wanted[:]).mlir_module())


def dynamic_stablehlo(path: Path, count: int) -> None:
    stablehlo(path, count, is_dynamic=True)


def openvino(path: Path, count: int, seed: int = 0) -> None:
    """The IR that `save_model` writes, with float16 weights and a converted PyTorch model's names.

    The weights go to a .bin beside it, so `path` must end in .xml.
    """
    sys.modules["openvino_telemetry"] = None  # so that it sends no usage event
    import openvino as ov
    import openvino.opset13 as ops

    numbers = np.random.default_rng(seed)

    def weight(*shape: int) -> Any:
        return ops.constant(numbers.standard_normal(shape, np.float32))

    def named(node: Any) -> Any:
        names.append(f"__module.blocks.{index}/aten::op/{node.get_type_name()}_{len(names)}")
        node.set_friendly_name(names[-1])
        node.output(0).set_names({str(len(names))})
        return node

    def dense(x: Any, width: int) -> Any:
        matrix = weight(width, x.get_output_partial_shape(0)[2].get_length())
        return named(ops.add(named(ops.matmul(x, matrix, False, True)), weight(1, 1, width)))

    def norm(x: Any, width: int) -> Any:
        normed = named(ops.mvn(x, [-1], True, 1e-5, "inside_sqrt"))
        return named(ops.add(named(ops.multiply(normed, weight(1, 1, width))), weight(1, 1, width)))

    def moved(x: Any, *order: int) -> Any:
        return named(ops.transpose(x, list(order)))

    def attention(x: Any, block: Block) -> Any:
        normed, split = norm(x, block.width), [0, 0, block.heads, -1]
        parts = [named(ops.reshape(dense(normed, block.width), split, True)) for _ in range(3)]
        mixed = named(ops.scaled_dot_product_attention(*[moved(one, 0, 2, 1, 3) for one in parts]))
        sizes = named(ops.gather(named(ops.shape_of(x)), [0, 1], 0))
        target = named(ops.concat([sizes, ops.constant([block.width], np.int64)], 0))
        mixed = named(ops.reshape(moved(mixed, 0, 2, 1, 3), target, False))
        x = named(ops.add(x, dense(mixed, block.width)))
        hidden = named(ops.gelu(dense(norm(x, block.width), block.hidden), "erf"))
        return named(ops.add(x, dense(hidden, block.width)))

    def convolution(x: Any, block: Block) -> Any:
        image = named(ops.reshape(moved(x, 0, 2, 1), [0, 0, _SIDE, _SIDE], True))
        pads = [block.kernel // 2] * 2
        for before, after in ((block.width, block.hidden), (block.hidden, block.width)):
            kernel = weight(after, before, block.kernel, block.kernel)
            image = named(ops.convolution(image, kernel, [1, 1], pads, pads, [1, 1]))
            image = named(ops.relu(named(ops.add(image, weight(1, after, 1, 1)))))
        tokens = named(ops.reshape(image, [0, 0, _SIDE * _SIDE], True))
        return named(ops.add(x, moved(tokens, 0, 2, 1)))

    names: list[str] = []
    x = source = ops.parameter([-1, _SIDE * _SIDE, 3], np.float32, name="tokens")
    width = 3
    for index, block in enumerate(blocks(count // 53, seed)):  # noqa: B007 (`named` reads it)
        x, width = x if width == block.width else dense(x, block.width), block.width
        x = (attention if block.is_attention else convolution)(x, block)
    ov.save_model(ov.Model([x], [source]), path)
