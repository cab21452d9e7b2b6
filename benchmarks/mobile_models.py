"""Writes deep image models for phones, with all that a converter puts in such a file.

The blocks are MobileNetV3's. Their widths, kernels and activations are drawn at random, every
tensor has a long name, and in the int8 model every tensor has scales of its own.
"""

from __future__ import annotations

import random
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

SIDE = 8  # of the image
RELU, RELU6 = 1, 3


class TfliteWriter:
    """Tensors are indices. All activations have a dynamic batch."""

    def __init__(self, is_int8: bool) -> None:
        self.is_int8 = is_int8
        self.random = random.Random(0)
        self.scope = "serving_default"
        self.graph = schema.SubGraphT([], [], [], [], "main")
        self.model = schema.ModelT(3, [], [self.graph], "MLIR Converted.", [schema.BufferT()])
        self._codes: dict[str, int] = {}
        self._vectors: dict[tuple[int, ...], int] = {}

    def shape(self, tensor: int) -> list[int]:
        return self.graph.tensors[tensor].shape

    def _tensor(self, name: str, shape: list[int], dtype: str, data: Any = None) -> Any:
        self.model.buffers.append(schema.BufferT(data))
        code, buffer = getattr(schema.TensorType, dtype.upper()), len(self.model.buffers) - 1
        tensor = schema.TensorT(shape, code, buffer, name, schema.QuantizationParametersT())
        tensor.hasRank = True
        self.graph.tensors.append(tensor)
        return tensor

    def activation(self, name: str, shape: list[int], like: int | None = None) -> int:
        """With `like`, it has that tensor's scale, as the result of an op that only moves data."""
        tensor = self._tensor(name, shape, "int8" if self.is_int8 else "float32")
        tensor.shapeSignature = [-1, *shape[1:]]
        if like is not None:
            tensor.quantization = self.graph.tensors[like].quantization
        elif self.is_int8:
            is_sigmoid = name.endswith("LOGISTIC")
            tensor.quantization.scale = [1 / 256 if is_sigmoid else self.random.uniform(0.02, 0.1)]
            tensor.quantization.zeroPoint = [-128 if is_sigmoid else self.random.randint(-128, 20)]
        return len(self.graph.tensors) - 1

    def weight(self, name: str, shape: list[int], dtype: str, scales: Any, axis: int = 0) -> int:
        dtype = dtype if self.is_int8 else "float32"
        count = int(np.prod(shape))
        numbers = np.frombuffer(self.random.randbytes(count), np.int8).astype(dtype)
        tensor = self._tensor(f"{self.scope}/{name}", shape, dtype, numbers.view(np.uint8))
        if self.is_int8:
            zeros = np.zeros(len(scales), np.int64)
            tensor.quantization = schema.QuantizationParametersT(
                scale=scales, zeroPoint=zeros, quantizedDimension=axis
            )
        return len(self.graph.tensors) - 1

    def vector(self, *numbers: int) -> int:
        if numbers not in self._vectors:
            data = np.array(numbers, np.int32).view(np.uint8)
            self._tensor(f"arith.constant{len(self._vectors)}", [len(numbers)], "int32", data)
            self._vectors[numbers] = len(self.graph.tensors) - 1
        return self._vectors[numbers]

    def op(
        self, op: str, inputs: list[int], shape: list[int], options: Any = None, moves: bool = False
    ) -> int:
        if op not in self._codes:
            self._codes[op], code = len(self._codes), getattr(schema.BuiltinOperator, op)
            self.model.operatorCodes.append(schema.OperatorCodeT(min(code, 127), None, 1, code))
        name = f"{self.scope}/BiasAdd;{self.scope}/{len(self.graph.operators)}/{op}"
        result = self.activation(name, shape, inputs[0] if moves else None)
        kind = getattr(schema.BuiltinOptions, type(options).__name__[:-1]) if options else 0
        operator = schema.OperatorT(self._codes[op], inputs, [result], kind, options)
        self.graph.operators.append(operator)
        return result

    def conv(self, x: int, width: int, side: int = 1, fused: int = 0, is_deep: bool = False) -> int:
        """`is_deep` makes it a depthwise one."""
        shape = [1, side, side, width] if is_deep else [width, side, side, self.shape(x)[3]]
        scales = np.array([self.random.uniform(1e-3, 1e-2) for _ in range(width)], np.float32)
        kernel = self.weight("Conv2D", shape, "int8", scales, 3 * is_deep)
        if self.is_int8:
            scales = scales * np.float32(self.graph.tensors[x].quantization.scale[0])
        bias = self.weight("FusedBatchNormV3", [width], "int32", scales)
        if is_deep:
            op, options = "DEPTHWISE_CONV_2D", schema.DepthwiseConv2DOptionsT(0, 1, 1, 1, fused)
        else:
            op, options = "CONV_2D", schema.Conv2DOptionsT(0, 1, 1, fused)
        return self.op(op, [x, kernel, bias], [*self.shape(x)[:3], width], options)


def _block(net: TfliteWriter, x: int) -> int:
    draw, narrow = net.random, net.shape(x)[3]
    wide, fused = 4 * draw.randint(2, 16), draw.choice([0, RELU, RELU6])
    y = net.conv(x, wide, fused=fused)
    if not fused:
        y = net.op("HARD_SWISH", [y], net.shape(y))
    y = net.conv(y, wide, draw.choice([3, 5]), fused, is_deep=True)
    if draw.random() < 0.4:  # squeeze and excite
        gate = net.op("MEAN", [y, net.vector(1, 2)], [1, 1, 1, wide], schema.ReducerOptionsT(True))
        gate = net.conv(net.conv(gate, wide // 4, fused=RELU), wide)
        gate = net.op("LOGISTIC", [gate], net.shape(gate))
        y = net.op("MUL", [y, gate], net.shape(y), schema.MulOptionsT())
    if draw.random() < 0.1:  # shuffle the channels
        grouped, image = [1, SIDE * SIDE, 2, wide // 2], net.shape(y)
        y = net.op("RESHAPE", [y, net.vector(-1, *grouped[1:])], grouped, moves=True)
        turned = [*grouped[:2], wide // 2, 2]
        y = net.op("TRANSPOSE", [y, net.vector(0, 1, 3, 2)], turned, moves=True)
        y = net.op("RESHAPE", [y, net.vector(-1, *image[1:])], image, moves=True)
    if draw.random() < 0.3:
        return net.conv(y, 4 * draw.randint(1, 6))
    return net.op("ADD", [x, net.conv(y, narrow)], net.shape(x), schema.AddOptionsT())


def tflite(path: Path, count: int, is_int8: bool = False) -> None:
    net = TfliteWriter(is_int8)
    x = net.activation("serving_default_image:0", [1, SIDE, SIDE, 8])
    net.graph.inputs = [x]
    while len(net.graph.operators) < count:
        net.scope = f"functional_1/backbone/expanded_conv_{len(net.graph.operators)}"
        x = _block(net, x)
    net.graph.outputs = [x]
    builder = flatbuffers.Builder(1 << 20)
    builder.Finish(net.model.Pack(builder), b"TFL3")
    path.write_bytes(builder.Output())


def tflite_int8(path: Path, count: int) -> None:
    tflite(path, count, is_int8=True)
