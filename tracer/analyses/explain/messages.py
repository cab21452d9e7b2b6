"""The messages of runtimes and converters: one table, from their sources and from real failures.

A row is a kind of failure and a regular expression. The kind `-` only tells which op is meant, and
`kind/topic` has advice of its own. A space matches any white space, so a wrapped message is found
too. `<field>` captures one of `_FIELDS`. Where rows match close to each other, the first one wins.
"""
# ruff: noqa: E501

from __future__ import annotations

import re
from enum import StrEnum
from functools import cache
from typing import NamedTuple


class MessageKind(StrEnum):
    """What sort of failure a message reports. The values appear in the JSON."""

    SHAPES = "shapes"
    TYPES = "types"
    INDEX = "index"  # a value in the data points past an axis
    INPUT_TYPE = "input-type"
    INPUT_SHAPE = "input-shape"
    INPUT_NAME = "input-name"
    OUTPUT = "output"  # the caller's name or buffer for one
    KERNEL = "kernel"  # the tool has the op, but not for these types
    OP = "op"
    VERSION = "op-version"
    LIMIT = "limit"  # the tool has the op, but not with this rank or attribute
    FREE_SIZES = "free-sizes"
    NEWER_FILE = "newer-file"
    MISSING_FILE = "missing-file"
    UNREADABLE = "unreadable"
    INVALID = "invalid"
    MEMORY = "memory"
    DELEGATE = "delegate"
    FALLBACK = "fallback"  # a delegate leaves ops to the CPU, which need not stop the run
    UNKNOWN = "unknown"


class MessagePattern(NamedTuple):
    """One row of the table."""

    tool: str  # empty for wordings that many share
    kind: MessageKind | None
    topic: str
    pattern: re.Pattern[str]


_NAME, _COUNT, _TYPE = r"[^\s'\"]{1,999}", r"\d{1,15}", r"[\w.]{1,30}"
_FIELDS = {
    "name": _NAME,  # of an op, or of its result
    "op": r"\w(?:[\w.:]{,200}\w)?",  # its type
    "ops": r"[^\n]{1,2000}",  # a list of types
    "number": _COUNT,  # its place in the graph
    "layer": _COUNT,  # its id in an OpenVINO file
    "input": _NAME,  # or an output, by its name or its tensor's number
    "place": _COUNT,  # the same, by its place among the others
    "missing": r"[^\n\]]{1,2000}",  # inputs that were not fed
    "extra": r"[^\n\]]{1,2000}",  # names that were fed
    "given": _TYPE,
    "wanted": _TYPE,
    "sizes": r"[\w?,. -]{,200}",  # the shape that was given
    "rank": _COUNT,
    "axis": _COUNT,
    "size": _COUNT,
    "bytes": _COUNT,
    "file": r"[^\n'\"]{1,999}?",
    "version": _COUNT,
    "most": _COUNT,  # the last version that the tool takes
}

_TABLE = r"""
[onnxruntime]
input-type        Unexpected input data type\. Actual: \((?:tensor\()?<given>\)+ ?, expected: \((?:tensor\()?<wanted>
input-shape       invalid dimensions for input: <input>
input-shape       Invalid rank for input: <input> Got: <rank>
input-name        Required inputs \(\[<missing>\]\) are missing from input feed \(\[(?:<extra>)?\]
input-name        Invalid (?:input name|Feed Input Name): ?<extra>
input-name        Missing Input: <missing>
input-name        input '<missing>' is missing in 'feeds'
input-name        Model requires \d+ inputs\. Input Feed contains \d+
output            Invalid [Oo]utput [Nn]ame: ?<input>
output            Unexpected output data type|(?:invalid dimensions|Invalid rank) for output: <input>
newer-file/ir     Unsupported model IR version: <version>, max supported IR version: <most>
newer-file/ir     Unknown model file format version
newer-file/opset  Opset <version> is under development(?:[\s\S]{,500}? is till opset <most>)?
missing-file      External data path does not exist: "<file>"
missing-file      GetFileLength for <file> failed
missing-file      (?:file_size|cannot get file size): [^\n]{,60}["\[]<file>["\]]
missing-file/web  Failed to load external data file "+<file>"
missing-file/bytes model_path must not be empty
missing-file      Load model (?:from )?<file> failed\. File doesn't exist
missing-file      External initializer: .{,999} are out of bounds or can ?not be read in full
unreadable        Protobuf parsing failed|protobuf parsing failed
kernel            Could not find an implementation for <op>\(<version>\) node with name '(?:<name>)?'
kernel            Could not find an implementation for the node (?:<name>:)?<op>\(<version>\)
kernel            Failed to find kernel for <op>\(<version>\)(?: \(node:? ?'?<name>['\)])?
op/own            Fatal error: com\.microsoft[\w.]*:<op>(?:\(-?\d+\))? is not a registered function/op
op/custom         Fatal error: <op>(?:\(-?\d+\))? is not a registered function/op
types             Type parameter \(\w+\) of Optype \(<op>\) bound to different types .{,99} in node \((?:<name>)?\)
types             Type 'tensor\(<given>\)' of input parameter \(.{,999}\) of operator \(<op>\) in node \((?:<name>)?\) is invalid
types             Type \(.{,40}\) of output arg \(.{,999}\) of node \((?:<name>)?\) does not match expected type
index             indices element out of data bounds|[Oo]ut of range value in index tensor|invalid ind(?:ex|ice) found
limit             mode only supports:?[\s\S]{,999}?in the <op> operator
invalid           Node input '.{,999}' is not a graph input, initializer, or output of a previous node
invalid           two nodes with same node name \(<name>\)
invalid           Duplicate definition of name \(<name>\)
invalid           the graph is not acyclic|Missing opset in the model|Graph output \(.{,999}\) does not exist
invalid           InferenceError\] (?:Attribute \w+ |then_branch and else_branch produce different number|This number of op outputs|Both 'split' input)
shapes            must be a (?:vector tensor|1-D array)
-                 \[ONNXRuntimeError\]|OrtException|OnnxRuntimeException
-                 while running <op> node\. Name:'(?:<name>)?'
-                 In Node, \("(?:<name>)?", <op>,
-                 Node \((?:<name>)?\) Op \(<op>\)

[ONNX]
op-version/opset  No Op registered for <op> with domain_version of <version>
op-version/opset  Op registered for <op> is deprecated in domain_version of <version>
op-version/opset  No Adapter (?:To|From) Version \$?<version> for <op>
op-version/opset  No Previous Version of <op> exists
newer-file/ir     ir_version (?:<version> )?is higher than the checker's(?: \(<most>\))?
missing-file      should be stored in <file>, but it (?:is not|doesn't exist)
invalid           Unrecognized attribute: \w+ for operator <op>
invalid           must be topologically sorted|in single static assignment|Required attribute '\w+' is missing
invalid           (?:in|out)put size \d+ not in range|Mismatched attribute type|No opset import for domain
types             has inconsistent type|typestr: \w+, has unsupported type|Inferred elem type differs|\[TypeInferenceError\]
-                 op_type: ?<op>, node name: <name>\)
-                 [Nn]ame: (?:<name> )?OpType: <op>

[LiteRT Micro]
kernel/hybrid     Hybrid models are not supported on TFLite Micro
op-version        Didn't find op for builtin opcode '<op>' version '<version>'[\s\S]{,300}Failed to get registration
op                Didn't find op for builtin opcode '<op>'(?! version)
op/custom         Failed to get registration from op code CUSTOM
op                Failed to get registration from op code <op>
memory/arena      Failed to (?:allocate (?:tail|temp) memory|resize buffer)\. Requested: \d+|Arena size is too small
-                 Node <op> \(number <number>f?\) failed to

[LiteRT]
input-type        Cannot set tensor: Got (?:value|tensor) of type <given> but expected type <wanted> for input (?P<input>\d+)
input-type        Cannot convert between a TensorFlowLite tensor with type <wanted> and a Java object .{,200} TensorFlowLite type <given>\)
input-shape       Cannot set tensor: Dimension mismatch\. Got <size> but expected \d+ for dimension <axis> of input <input>\.
input-shape       Cannot set tensor: Dimension mismatch\. Got <rank> but expected \d+ for input <input>\.
input-shape       Cannot copy to a TensorFlowLite tensor \(<input>\) with \d+ bytes from a \w+ ?\w* with <bytes> bytes
input-shape       Cannot copy to a TensorFlowLite tensor \(<input>\) with shape .{,99} from a Java object with shape \[<sizes>\]
input-shape       Attempting to resize dimension <axis> of tensor <input> with value \d+ to <size>
input-name        Invalid Input name \(<extra>\) for SignatureDef
input-name        Invalid number of inputs provided for running a SignatureDef
output            Cannot copy from a TensorFlowLite tensor \(<input>\)
op-version        Didn't find op for builtin opcode '<op>' version '<version>'
newer-file        Op builtin_code out of range: \d+|Model provided (?:is|has) schema version \d+
op/flex           (?:Select|Regular) TensorFlow op(?:s|\(s\)),? .{,50}not supported by this interpreter
op/custom         (?:Encountered unresolved custom op: |Didn't find custom op for name ')<op>
missing-file      Could not open '<file>'
unreadable        Model provided has model identifier|not a valid Flatbuffer|does not encode a valid TensorFlow ?Lite model
free-sizes        only supports static-sized tensors with a graph that has dynamic-sized tensors
delegate/resized  delegate failed to reshape runtime
fallback          operations are not supported by (?:\w+ )?delegate:\s*(?P<ops>(?:[A-Z][\w ]{,99}:[^\n]*\s*){,200})
-                 [Nn]ode number <number> \((?!\w*Delegate)<op>\)

[the TFLite converter]
op/custom         Custom ops: <ops>
op                '(?P<op>tf\.\w+)' op is neither a custom op nor a flex op
op                TF Select ops: <ops>
op/list           failed to legalize operation '(?P<op>tf\.TensorList\w+)'|requires element_shape to be static during TF Lite
kernel            '(?P<op>tfl\.\w+)' op (?:operand|result) #\d+ must be .{,999}but got 'tensor<(?:[\d?*]+x)*<given>>
op                failed to legalize operation '<op>'
kernel/quantised  Quantization (?:to 16x8-bit )?not yet supported for op: '?<op>
free-sizes        None is only supported in the 1st dimension
-                 loc\((?:callsite\()*(?:fused\["<op>:", )?(?:fused\[)?"<name>"

[OpenVINO]
input-type        Failed to set tensor for input with precision: <given>, since the model input tensor precision is: <wanted>
input-shape       input tensor with index: <place>,[\s\S]{,200}?tensor \(shape=[(\[]<sizes>[)\]]
input-shape       input tensor with name: <input>,[\s\S]{,200}?tensor \(shape=[(\[]<sizes>[)\]]
input-name        Port for tensor name <extra> was not found
op                No conversion rule found for operations: <ops>
op                does not support the following ONNX operations: <ops>
op                No translator found for <op> node
op                Unsupported operation of type: <op> name: <name>
op-version        Cannot create <op> layer <name> id:<layer> from unsupported opset
op-version        Opset \w+ doesn't contain the operation with type: <op>
missing-file      Empty weights data in bin file or bin file cannot be found|Incorrect weights in bin file
missing-file      externally stored data in file \(<file>, offset
unreadable        Unable to read the model
free-sizes        to_shape was called on a dynamic shape|get_shape was called on a descriptor::Tensor with dynamic shape
-                 ONNX node '<Node\(<op>\): <name>>
-                 friendly_name '<name>'
-                 While validating node '(?:opset\d+|v\d+)::<op> <name> \(
-                 node with name '<name>'

[TensorRT]
input-shape       Static dimension mismatch while setting input shape(?: for <input>\. Set dimensions are \[<sizes>\])?
input-shape/profile (?:Set dimension \[<sizes>\] for tensor <input> )?does not satisfy any optimization profiles
free-sizes        Network has dynamic or shape inputs, but no optimization profile has been defined
op/custom         (?:No importer registered for op|could not find plugin:?):? <op>
op/custom         Plugin not found, are the plugin name, version, and namespace correct
kernel            Unsupported ONNX data type: <given>
types             has incompatible input types
missing-file      Failed to open file: <file>$
limit/tactic      Could not find any implementation for node (?:\{ForeignNode\[|PWN\()*(?P<name>[^\s,\]]{1,999}?)(?=\.\.\.|\.?\)|[\s,\]])
-                 parsing node number \d+ \[<op> -> "<name>"
-                 In node \d+ with name: (?:<name> )?and operator: <op>
-                 In node <number> \(import
-                 Invalid Node - <name>

[coremltools]
limit/training    Unsupported fx node \w+, kind _native_batch_norm_legit_functional
op/random         Unsupported fx node <name>, kind (?P<op>bernoulli[\w.]*)
op                Unsupported fx node <name>, kind <op>
op                PyTorch convert function for op '<op>' not implemented
op                Conversion for TF op '<op>' not implemented
op                Operator torch\._ops\.<op> is not Aten Canonical
limit/rank        Core ML only supports tensors with rank <= 5\. Layer "<name>", with type "<op>"(?:, outputs a rank <rank>)?
kernel            Op "<name>" \(op_type: <op>\) Input .{,999} expects tensor or scalar of dtype from type domain .{,200} but got (?:tensor\[(?:[^\]]*,)?)?<given>
types             In op, of type <op>, named <name>, the named input .{,99} must have the same data type
newer-file        The model supplied is of version <version>
unreadable/dialect Conversion for models with only ATEN or EDGE dialect is supported
-                 converting '<op>' op \(located at: '<name>'\)
-                 Op "<name>" \(op_type: <op>\)

[TensorFlow.js]
input-type        The dtype of dict\['<input>'\] provided in model\.execute\(dict\) must be <wanted>, but was <given>
input-shape       The shape of dict\['<input>'\][\s\S]{,200}?but was \[<sizes>\]
input-shape       Error when checking ?\w*: expected <input> to have [\s\S]{,99}?but got array with shape \[?<sizes>
input-name        model\.execute\(dict\) has keys: \[<extra>\] that are not part of graph
input-name        Missing the following inputs: \[<missing>\]
input-name        Input tensor count mismatch
newer-file/keras  An (?P<op>InputLayer) should be passed either a `batchInputShape` or an `inputShape`
newer-file/keras  Corrupted configuration, expected array for nodeData
newer-file/keras  Provided weight data has no target variable: (?:sequential|functional|model)\w*/
op                Unknown op '<op>'
op/custom         Unknown layer: <op>\. This may be due to
op                Kernel '<op>' not registered for backend
op                Unsupported Ops in the model (?:before|after) optimization <ops>
op/custom         Unknown (?:activation|regularizer|initializer|constraint): <op>\. This may be due to
types/fed         Argument '\w+' passed to '<op>' must be <wanted> tensor, but got <given> tensor
limit/async       contains the node '<name>', which has the dynamic op '<op>'
missing-file      Based on the provided shape, \[[\d,]*\], the tensor should have \d+ values but has|byte length of \w+Array should be a multiple of
missing-file      Request to <file> failed with status code 404

[ExecuTorch]
input-type        Input <place> has unexpected scalar type: expected <wanted> but was <given>\.
input-type        The (?:<place>-th )?input tensor's scalartype does not meet requirement
input-shape       (?:but received \(<sizes>\)|new=<rank>)[^\n]{,99}\n[^\n]{,200}Error resizing tensor at input <place>
input-shape       Error (?:resizing tensor at|setting) input <place>
op                Missing operator: \[\d+\] <op>
op                kernel '<op>' not found
op/core           Operator torch\._ops\.<op> is not in Core ATen opset
op                Missing out variants: \{<ops>\}
op/backend        Backend <op> is not registered
kernel            Unhandled dtype <given> for <op>
shapes            Attempted to (?:resize a (?:static|bounded) tensor|change the tensor rank)
-                 failed at instruction (?:\d+:)?<number>(?: in operator <op>)?

[torch.onnx]
op-version/opset  Exporting the operator '?<op>'? to ONNX opset version <version> is not supported\. Support for this operator was added in version <most>
op                Exporting the operator '?<op>'? to ONNX opset version \d+ is not supported
op                No ONNX function found for <OpOverload\(op='<op>'
op/custom         ONNX export failed on an operator with unrecognized namespace '?<op>
limit/training    Unsupported: ONNX export of operator (?:RNN/GRU/LSTM|<op>), (?:dropout in )?training mode
limit             Unsupported: ONNX export of (?:operator )?<op>
-                 Error when translating node %<name> :

[PyTorch]
input-shape       Guard failed: <input>\.size\(\)\[<axis>\]
input-shape       Expected input at \*args\[<place>\]\.shape\[<axis>\] to be .{,99}, but got <size>
input-name        Trying to flatten user inputs with exported input tree spec|Ran into a kwarg keyword mismatch
free-sizes/data   Could not guard on data-dependent expression|Could not extract specialized integer from data-dependent
free-sizes/pinned Constraints violated \(
kernel            "(?P<op>\w+?)(?:_cpu|_cuda|_kernel|_impl|_out)*" not implemented for '<given>'
types/fed         must have the same dtype, but got <given> and <wanted>
types/fed         Input type \((?:c10::|torch\.(?:cuda\.)?)?<given>\) and (?:weight|bias) type \((?:c10::|torch\.(?:cuda\.)?)?<wanted>\) should be the same
types/fed         [Ee]xpected scalar type <wanted> but found <given>
types/fed         to have one of the following scalar types: <wanted>, .{,30}but got (?:torch\.(?:cuda\.)?)?<given>
index             index out of range in self
-                 While executing %<name>

[JAX]
input-type        Dtype mismatch for args\[<place>\]: expected <wanted> and called with <given>
input-shape       (?:Shape|Rank) mismatch for args\[<place>\].{,200} and called with \(<sizes>\)
input-shape       Input shapes do not match the polymorphic shapes specification
input-name        The invocation args and kwargs must have the same pytree structure
op/custom         No (?:FFI handler registered for|registered implementation for (?:untyped )?custom call to) <op>
newer-file        [Ff]ailed to deserialize (?:portable artifact|StableHLO)|bytecode version \d+ is newer than the current version

[ncnn]
op                layer <op> not exists or registered
op                ^<op> not supported yet!
input-name        find_blob_index_by_name <extra> failed
missing-file      fopen <file> failed
missing-file      ModelBin read .{,30}failed
unreadable        param is too old, please regenerate|parse magic failed
-                 layer load_(?:model|param) \d+ <name> failed

[tf2onnx]
op                Tensorflow op \[<name>: <op>\] is not supported
op                Unsupported ops: Counter\(\{<ops>\}
-                 Failed to convert node '?<name>

[onnx2tf]
op                ERROR: <op> OP is not yet implemented
op                No module named 'onnx2tf\.ops\.<op>'
-                 onnx_op_name ?: <name>

[TensorFlow]
input-type        Can not cast TensorSpec\([^\n]{,99}dtype=<given>, name=.{,99}\) to TensorSpec\([^\n]{,99}dtype=<wanted>, name='<input>'
input-type        as input #<place>\(zero-based\) was expected to be a <wanted> tensor but is a <given> tensor \[Op:__inference
input-type        Expects arg\[<place>\] to be <wanted> but <given> is provided
input-shape       Cannot feed value of shape \(<sizes>\) for Tensor '?(?P<input>[^\s',]+)
input-shape       Can not cast TensorSpec\(shape=\(<sizes>\), [^\n]{,99} to TensorSpec\([^\n]{,99}name='<input>'
input-shape       Input <place> (?:with name '.{,99}' )?of layer .{,99} is incompatible with the layer: expected shape=.{,99}, found shape=\(<sizes>\)
input-name        You must feed a value for placeholder tensor '<missing>' with dtype
input-name        Cannot interpret feed_dict key as Tensor: The name '<extra>' refers
input-name        missing a required argument: '<missing>'`(?:\. Received args: \(\) and kwargs: \{'(?P<extra>\w+)')?
input-name        got an unexpected keyword argument '<extra>'`
output            The name '<input>' refers to a Tensor which does not exist
kernel            No OpKernel was registered to support Op '<op>'(?: used by \{*node (?P<name>[^\s}]+))?
kernel            Could not find device for node: \{\{node (?P<name>[^\s}]+)\}\} = <op>
kernel            No registered '<op>' OpKernel [\s\S]{,999}?OpKernel was found, but attributes didn't match
op/device         No registered '<op>' OpKernel
limit/layout      only supports (?:the )?NHWC
op/custom         Op type not registered '<op>'
op/custom         No op named <op> in defined operations
newer-file/attribute NodeDef mentions attr(?:ibute)? '?\w+'? (?:which is )?not in (?:the op definition: )?Op<name=<op>
newer-file        GraphDef min consumer version <version> above current version <most>
missing-file      Failed to find any matching files for <file>$
missing-file      SavedModel file does not exist at: <file>$
types             Input \d+ of node <name> was passed <given> from .{,999} incompatible with expected
types             Value for attr '\w+' of <given> is not in the list of allowed values
types             of '<op>' Op has type <given> that does not match type
index             indices\[[\d,]*\] = .{,99} (?:is not in \[|does not index into)
-                 (?:\{\{|\[\[)node (?P<name>[^\s}\]]+)

[]
types             (?:input|output)\d*->type != (?:input|output)\d*->type
kernel            [Tt]ype '?<given>'?(?: \(\d+\))? (?:is )?(?:currently )?(?:not (?:currently |yet )?supported|unsupported)(?: by op <op>)?
kernel            KeyError: torch\.(?P<given>bfloat16)
kernel            Input <given>, output \w+ not supported
kernel            (?:[Uu]nsupported|does not support) (?:input |output |data |element )*type:? '?<given>
kernel            ->type (?:!=|==) \w+|[Oo]nly .{,60}(?:float32|FLOAT32|int8|INT8).{,60} supported|only supports .{,60}(?:float32|FLOAT32|int8|INT8)
types             not have the same element type|[Tt]ype mismatch|[Ee]lement types? (?:are inconsistent|do(?:es)? not match)|requires (?:the same|compatible) element type
index             [Ii]ndex out of (?:bounds|range)|indices_has_only_positive_elements
limit/rank        NumDimensions\(\w+\) <=? \w+ was not true|only supports \dD-\dD input
shapes            ShapeInferenceError|[Ii]ncompatible (?:\w+ ){,2}(?:shapes?|dimensions?)|[Dd]imensions? .{,40}must (?:be equal|match)|(?:[Ss]hapes?|[Dd]imensions?|[Ss]ize|[Rr]ank|dim index: \d+) mismatch
shapes            (?:[Cc]annot|not) (?:be )?(?:reshape|broadcast)|[Aa]ttempting to broadcast|not broadcastable|broadcast-compatible|Input to reshape is|conflicts with the reshape pattern|num_input_elements != num_output_elements
shapes            shapes are inconsistent|is invalid for input of size|shapes cannot be multiplied|must match the size of tensor|[Nn]egative dimension size|greater than specified axis dim|Shape must be (?:at least )?rank|Sizes of tensors must match|must be broadcastable
shapes            (?:channels?|[Dd]epth).{,60}(?:not equal|not match|divisible|multiple of)|channel % \w+ != 0|dims->(?:data\[\w+\]|size) != |NumDimensions\(\w+\) != |SizeOfDimension\(|mismatched dimensions|Invalid input shape|Shape inference of .{,999} failed
memory            Failed to allocate memory for requested buffer|bad[_\s]alloc|OOM when allocating|RESOURCE_EXHAUSTED|CUDA out of memory
missing-file      No such file or directory: '(?P<file>[^\n']+(?:onnx|data|bin|pb|tflite|pt2|pte|param|xml))'
unreadable        Error parsing message
delegate          \(\w*Delegate\w*\) failed to|Failed to apply (?:\w+ ){,3}delegate|TfLiteGpuDelegate (?:Init|Prepare):|Failed to modify graph with delegate|Varia(?:ble|nt) tensors not yet supported
-                 layer_id ?: <layer>
-                 \b(?:Name|name|located at) ?[:=] ?['"]<name>['"]
-                 \b(?:op_name|node name|layer_name) ?: ?(?P<name>[^\s,)]+)
-                 \b(?:[Nn]ode|[Oo]p|[Ll]ayer):? ?[('"](?P<name>[^)'"\n]{1,999})[)'"]
-                 \bNode: ?<name>
"""


@cache
def rows() -> list[MessagePattern]:
    found, tool = [], ""
    for line in filter(None, _TABLE.splitlines()):
        if line.startswith("["):
            tool = line[1:-1]
            continue
        label, pattern = line.split(maxsplit=1)
        kind, _, topic = label.partition("/")
        found.append(
            MessagePattern(
                tool, None if kind == "-" else MessageKind(kind), topic, _compiled(pattern)
            )
        )
    return found


def _compiled(pattern: str) -> re.Pattern[str]:
    # A space in a class of characters stays, and one that is optional stays optional.
    pattern = re.sub(r"(\\.|\[[^\]]*\])| ([?+])?", _space, pattern)
    fields = rf"(?<!\?P)<({'|'.join(_FIELDS)})>"
    return re.compile(re.sub(fields, lambda m: f"(?P{m[0]}{_FIELDS[m[1]]})", pattern), re.M)


def _space(match: re.Match[str]) -> str:
    return match[1] or (r"\s{,99}" if match[2] == "?" else r"\s{1,99}")
