"""What each kind of failure is called, and what to do about it in each tool."""

from __future__ import annotations

from collections.abc import Mapping

from tracer.analyses.explain.messages import MessageKind

HEADLINES = {
    MessageKind.SHAPES: "shapes that do not fit",
    MessageKind.TYPES: "element types that do not fit",
    MessageKind.INDEX: "an index in the data that is out of range",
    MessageKind.INPUT_TYPE: "an input fed in the wrong type",
    MessageKind.INPUT_SHAPE: "an input fed in the wrong shape",
    MessageKind.INPUT_NAME: "an input that is missing, or fed by the wrong name",
    MessageKind.OUTPUT: "an output asked for by the wrong name, type or shape",
    MessageKind.KERNEL: "an op with no kernel for its element type",
    MessageKind.OP: "an op that the tool lacks",
    MessageKind.VERSION: "an op version that the tool lacks",
    MessageKind.LIMIT: "an op that is past a limit of the tool",
    MessageKind.FREE_SIZES: "sizes that the tool needs to be fixed or bounded",
    MessageKind.NEWER_FILE: "a file that is newer than the tool",
    MessageKind.MISSING_FILE: "a file that is missing or cut short",
    MessageKind.UNREADABLE: "a file that the tool cannot parse",
    MessageKind.INVALID: "a graph that breaks the rules of its format",
    MessageKind.MEMORY: "too little memory",
    MessageKind.DELEGATE: "a delegate that failed",
    MessageKind.FALLBACK: "ops that a delegate leaves to the CPU",
    MessageKind.UNKNOWN: "a kind of failure that trace does not know",
}

_REWRITE = "rewrite it in the source model with other ops"
# By "kind/topic" or "kind", each for one tool or else for any. The first key that fits is used.
_ADVICE = {
    "index": "check the values that are fed: ids from another vocabulary, or a sequence that is "
    "longer than the table",
    "types": "cast one operand to the other's type in the source model",
    "types/fed": "if you fed {given}, convert it to {wanted}; else cast it in the source model",
    "kernel": "export the model in {usual}, or cast to that around each such op",
    "kernel/half the TFLite converter": "convert the model in float32, without .half(), and let "
    "the converter store the weights as float16: optimizations = [tf.lite.Optimize.DEFAULT] and "
    "target_spec.supported_types = [tf.float16]. ai-edge-torch takes both in "
    "_ai_edge_converter_flags",
    "kernel/hybrid": "dynamic-range quantisation left int8 weights on float32 data. Quantise the "
    "whole model to int8, with a representative_dataset, or not at all",
    "kernel/quantised": "add TFLITE_BUILTINS to target_spec.supported_ops, so that it stays float",
    "op": _REWRITE,
    "op/custom": f"load the library that registers it before the model, or {_REWRITE}",
    "op/custom onnxruntime": "load its library with SessionOptions.register_custom_ops_library, "
    f"or {_REWRITE}",
    "op/custom LiteRT": f"register its kernel with the op resolver, or {_REWRITE}",
    "op/custom LiteRT Micro": f"register its kernel with the resolver's AddCustom, or {_REWRITE}",
    "op/custom TensorRT": f"load a plugin of that name, try a later TensorRT, or {_REWRITE}",
    "op/custom TensorFlow.js": "write the layer in JavaScript and register it with "
    "tf.serialization.registerClass, or convert to a graph model",
    "op/custom the TFLite converter": f"{_REWRITE}, or set allow_custom_ops and bring its kernel",
    "op/custom torch.onnx": f"register a symbolic function for it, or {_REWRITE}",
    "op/own": "it is one of onnxruntime's own ops: use a full build that is as new as the "
    "optimiser that wrote it, or export without fusions",
    "op/flex": "link the Flex delegate (select-tf-ops), or convert without SELECT_TF_OPS and "
    "rewrite what the converter then refuses",
    "op/list": "export with a fixed batch, or add SELECT_TF_OPS to target_spec.supported_ops and "
    "set _experimental_lower_tensor_list_ops = False",
    "op/random": f"if it comes from a dropout, export after model.eval(); else {_REWRITE}",
    "op/core": f"{_REWRITE}, or give it a decomposition before to_edge",
    "op/device": f"run it on a device that has it, without jit_compile, or {_REWRITE}",
    "op/backend": "link that backend into the runtime, or lower the model without its partitioner",
    "op/free the TFLite converter": "the converter has no builtin op for it: try fixed input "
    "sizes, or add SELECT_TF_OPS to target_spec.supported_ops",
    "op the TFLite converter": f"{_REWRITE}, or add SELECT_TF_OPS to target_spec.supported_ops, "
    "which needs the Flex delegate at run time",
    "op LiteRT Micro": f"Micro has no such kernel: {_REWRITE}",
    "op/resolver LiteRT Micro": "Micro has it, so add it to your MicroMutableOpResolver. "
    "`trace check --target litert-micro` lists every call that this model needs",
    "op coremltools": f"{_REWRITE}, or register a composite op for it",
    "op ExecuTorch": f"link a kernel library that has it, or {_REWRITE}",
    "op ncnn": f"{_REWRITE}, or register a custom layer of that name",
    "op OpenVINO": f"try a later OpenVINO, add an extension for it, or {_REWRITE}",
    "op tf2onnx": f"try a later --opset, or {_REWRITE}",
    "op torch.onnx": f"{_REWRITE}, or give the exporter a translation for it",
    "op TensorFlow.js": f"{_REWRITE}, or bring it with tf.registerOp",
    "op-version": "use a runtime that is as new as the converter, or convert with an older one",
    "op-version/opset": "export at an opset that has this op",
    "op-version/opset torch.onnx": "export with opset_version={most} or later",
    "limit": _REWRITE,
    "limit/training": "export again after model.eval()",
    "limit/rank": "merge or drop axes ahead of this op in the source model",
    "limit/layout": "run it on a GPU, or export the model with channels last",
    "limit/async": "call model.executeAsync, and not execute or predict",
    "limit/tactic": "give the builder a larger workspace, or let this layer run in a wider type",
    "free-sizes": "export with fixed input sizes",
    "free-sizes TensorRT": "give the builder an optimisation profile for these inputs (trtexec: "
    "--minShapes, --optShapes and --maxShapes), or export with fixed sizes",
    "free-sizes/data": "the code branches on a tensor's values: use torch.cond, or state what "
    "holds with torch._check",
    "free-sizes/pinned": "the code ties a dim that was declared free: take the ranges that the log "
    "suggests, or use Dim.AUTO",
    "newer-file": "upgrade the runtime, or export with tools that are as old as it is",
    "newer-file/opset": "upgrade the runtime, or export at opset {most} or lower",
    "newer-file/ir": "upgrade the runtime, or export with an older onnx",
    "newer-file/relabel": "upgrade the runtime, or set model.ir_version = {most} and save it "
    "again: by the table, nothing else in it is too new for {release}",
    "newer-file/keras": "TensorFlow.js reads the JSON of Keras 2. Save the model with tf_keras, or "
    "export a SavedModel and convert that to a graph model",
    "missing-file": "copy the whole of that file beside the model, under that name, or fetch or "
    "export the model again",
    "missing-file/here": "copy every file of the model to where it failed, under the same names, "
    "and load the model by its path and not from bytes",
    "missing-file/bytes": "load the model by its path, and not from bytes, so that the runtime can "
    "find its data files",
    "missing-file/web": "give the data file to InferenceSession.create, in the option externalData",
    "missing-file/path": "check the path, and the working folder of the program that failed",
    "unreadable": "trace reads this file, so the tool may have had another copy (cut short, or a "
    "Git LFS pointer), or may take another format",
    "unreadable/dialect": "convert program.run_decompositions({{}}), and not the program itself",
    "memory": "feed smaller inputs. `trace summary` gives the peak of the activations",
    "memory/arena": "enlarge the tensor arena. `trace check --target litert-micro` gives the bytes "
    "that the tensors take",
    "delegate": "run without the delegate: LiteRT's own kernels name the op if one is at fault",
    "delegate/tabled": "avoid what it refuses, or run without the delegate. `trace check --target` "
    "says whether fixed input sizes would help",
    "delegate/resized": "if the input was resized, trace at the new size, with --input",
    "fallback": "nothing, if it is fast enough; else replace these ops, the earliest first",
}


def advice_for(kind: MessageKind, topic: str, tool: str, facts: Mapping[str, str]) -> str | None:
    """The most specific advice whose blanks `facts` can fill."""
    for key in (f"{kind}/{topic} {tool}", f"{kind}/{topic}", f"{kind} {tool}", kind):
        try:
            return _ADVICE[key].format_map(facts)
        except KeyError:
            continue
    return None
