"""The real converters. Each takes a source and gives the path of what it made."""

import logging
from functools import partial

import numpy as np
import onnx
import openvino
import tensorflow as tf
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from openvino import opset13 as ops

from tests.compare.conversions import to_optimised
from tests.compare.mutation.sources import LABELS

logging.getLogger("onnxruntime.quantization.matmul_nbits_quantizer").setLevel(logging.ERROR)


def optimised(source):
    return to_optimised(source.path)


def int4(source):
    quantizer = MatMulNBitsQuantizer(onnx.load(source.path), block_size=16)
    quantizer.process()
    onnx.save(quantizer.model.model, after := source.path.with_name("after.onnx"))
    return after


def int8_weights(source):
    after = source.path.with_name("after.onnx")
    kinds = ["MatMul", "Gather", "LSTM"]
    quantization.quantize_dynamic(source.path, after, kinds, per_channel=True, reduce_range=True)
    return after


class _Calibration(quantization.CalibrationDataReader):
    def __init__(self, source):
        self.feeds = iter([{"image": source.runs[0][0][0]}])

    def get_next(self):
        return next(self.feeds, None)


def int8(source):
    after, settings = source.path.with_name("after.onnx"), {"per_channel": True}
    settings["op_types_to_quantize"] = ["Conv", "Gemm", "Add", "Relu", "Clip", "MaxPool"]
    quantization.quantize_static(source.path, after, _Calibration(source), **settings)
    return after


def to_openvino(source, half=False, first=None, stateful=False):
    """`first` is a converter whose result is converted in place of the source."""
    model = openvino.convert_model(first(source) if first else source.path)
    if "image" in model.inputs[0].names:
        model.set_rt_info(" ".join(LABELS), ["model_info", "labels"])
    if stateful:
        _keep_caches(model, source.caches(1))
    openvino.save_model(model, after := source.path.with_name("after.xml"), half)
    return after


def stateful_twice(source):
    """The source becomes a stateful model too, so that both sides have initial values."""
    after, before = to_openvino(source, stateful=True), source.path.with_suffix(".xml")
    for suffix in (".xml", ".bin"):
        after.with_suffix(suffix).rename(before.with_suffix(suffix))
    source.path = before
    openvino.save_model(openvino.Core().read_model(before), after, True)
    return after


def _keep_caches(model, caches):
    """Turns the last inputs and outputs into variables that start as the caches do."""
    pasts, presents = model.get_parameters()[-len(caches) :], model.get_results()[-len(caches) :]
    batch = ops.gather(ops.shape_of(model.get_parameters()[0]), [0], 0)
    for past, present, cache in zip(pasts, presents, caches):
        info = openvino.op.util.VariableInfo()
        info.data_shape, info.data_type = past.partial_shape, past.element_type
        info.variable_id = past.friendly_name
        variable, shape = openvino.op.util.Variable(info), np.array(cache.shape)
        if past.partial_shape[0].is_dynamic:
            shape = ops.concat([batch, ops.constant(shape[1:])], 0)
        read = ops.read_value(ops.broadcast(np.float32(0), shape), variable)
        past.output(0).replace(read.output(0))
        model.add_variables([variable])
        model.add_sinks([ops.assign(_maker(present), variable)])
        model.remove_result(present)
        model.remove_parameter(past)
    model.validate_nodes_and_infer_types()


def _maker(result):
    """An Assign takes an op with one result, and a recurrent layer has several."""
    source = result.input_value(0)
    is_single = source.get_node().get_output_size() == 1
    return source.get_node() if is_single else ops.convert(source, source.element_type)


def to_tflite(source, precision="float32"):
    converter = tf.lite.TFLiteConverter.from_saved_model(str(source.path))
    if precision != "float32":
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
    if precision == "float16":
        converter.target_spec.supported_types = [tf.float16]
    if precision == "int8":
        converter.representative_dataset = lambda: source.runs[0]
    (after := source.path.with_name("after.tflite")).write_bytes(converter.convert())
    return after


CONVERTERS = {
    "onnxruntime": optimised,
    "onnxruntime-int4": int4,
    "onnxruntime-int8-weights": int8_weights,
    "onnxruntime-int8": int8,
    "openvino": to_openvino,
    "openvino-float16": partial(to_openvino, half=True),
    "openvino-int4": partial(to_openvino, first=int4),
    "openvino-stateful": partial(to_openvino, stateful=True),
    "openvino-stateful-twice": stateful_twice,
    "tflite": to_tflite,
    "tflite-float16": partial(to_tflite, precision="float16"),
    "tflite-int8-weights": partial(to_tflite, precision="weights"),
    "tflite-int8": partial(to_tflite, precision="int8"),
}
