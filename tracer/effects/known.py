"""The side effects that ops are known to have, judged by name and attributes alone.

These tables supply the wording for `trace check` and for a refusal to run. They are not what keeps
a run safe: a runtime is given only ops that are known to have no effect.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from tracer.ir.graph import Graph, Model, Node

READS, WRITES = "reads files", "writes files"
NETWORK = "talks to other processes or machines"
PYTHON, FOREIGN = "calls Python", "runs code that is not in the graph"
UNKNOWN = "is not known to be free of effects"

# TensorFlow's ops that load or save a model's own state, and which operand is the path.
RESTORERS = {"Restore": 0, "RestoreSlice": 0, "RestoreV2": 0, "LoadAndRemapMatrix": 0}
SAVERS = {"Save": 0, "SaveSlices": 0, "SaveV2": 0, "MergeV2Checkpoints": 1}
TABLE_LOADERS = {"InitializeTableFromTextFile": 1, "InitializeTableFromTextFileV2": 1}
ASSET_READERS = {"ReadFile": 0, "TextLineDataset": 0}
CACHES = {"CacheDataset": 1, "CacheDatasetV2": 1}  # with no path, the cache is in memory
PATH_OPERANDS = RESTORERS | SAVERS | TABLE_LOADERS | ASSET_READERS | CACHES

_CALLBACK = r"xla_\w*python\w*_callback"
_PATTERNS = {
    "tensorflow": {
        READS: r"""ImmutableConst (Experimental)?(CSV|LMDB|MatchingFiles|Sql)Dataset(V2)?
            (FixedLengthRecord|TFRecord)Dataset(V2)? MatchingFiles GenerateVocabRemapping
            (FixedLengthRecord|LMDB|TFRecord|TextLine|WholeFile)Reader(V2)? RecordInput Skipgram
            LoadDataset ListSnapshotChunksDataset Snapshot(Chunk|Nested)?Dataset(Reader)?
            SimpleMLLoadModelFromPath\w* FileSystemSetConfiguration DTensorRestoreV2
            Reader[A-Z]\w+""",
        WRITES: r"""WriteFile Write\w*Summary CreateSummary(Db|File)Writer ImportEvent DumpTensor
            (Experimental)?DatasetToTFRecord SaveDataset(V2)? SnapshotDatasetV2
            CalibrationStatisticsSaver (Close|Flush)?SummaryWriter""",
        NETWORK: r"""Rpc\w* TryRpc RemoteCall DataServiceDataset\w* RegisterDataset(V2)?
            DistributedSave Collective\w+ _?Nccl\w+ (_|_Host|Xla)?(Send|Recv) (In|Out)feed\w+
            _?Xla(HostCompute|RecvFromHost|SendToHost|RecvAtHost|SendFromHost)\w*
            CrossReplicaSum TPUPartitionedCall""",
        PYTHON: "PyFunc PyFuncStateless EagerPyFunc",
        FOREIGN: "DatasetFromGraph DeserializeIterator XlaCustomCall(V2)? MlirPassthroughOp",
        "ends the process": "Abort",
    },
    "onnx": {
        FOREIGN: "EPContext Snpe ATen TritonOp",
        PYTHON: "PythonOp(Grad)? PyOp",
        READS: "ImageReader",
        WRITES: "SaveCheckpoint",
        NETWORK: r"""Send Recv (Nccl)?(AllReduce|AllGather|AllToAll|ReduceScatter)
            Azure\w+Invoker OpenAI\w+""",
    },
    "stablehlo": {
        NETWORK: "infeed outfeed send recv",
        PYTHON: _CALLBACK,
    },
    "aten": {
        READS: r"aten\.from_file debugprims\.load_tensor",
        WRITES: r"aten\.save",
        NETWORK: r"(_?c10d\w*|symm_mem|_dtensor)\.\w+ aten\.(to_here|dist_backward)",
    },
    "coreml": {FOREIGN: "custom customModel serializedModel", READS: "linkedModel"},
    "mil": {FOREIGN: "custom_layer"},
}
_TABLES = {
    family: [(re.compile("|".join(names.split())), effect) for effect, names in patterns.items()]
    for family, patterns in _PATTERNS.items()
}
# TensorFlow's ops that have an effect unless an attribute is absent, or matches a pattern.
SETTINGS = {
    "PrintV2": ("output_stream", r"std(out|err)|log\(\w+\)", WRITES),
    "FixedUnigramCandidateSampler": ("vocab_file", "", READS),
    **dict.fromkeys(
        ("DecodeProtoV2", "EncodeProto"), ("descriptor_source", "|local://|bytes://.*", READS)
    ),
    **dict.fromkeys(("Copy", "CopyHost"), ("debug_ops_spec", "", NETWORK)),
    **{
        f"Debug{name}": ("debug_urls", "", WRITES)
        for name in ("Identity", "IdentityV2", "IdentityV3", "NanCount", "NumericSummary")
    },
}


def effect_of(node: Node) -> str | None:
    """The op's known effect, or None. For an op in PATH_OPERANDS, see `path_effect`."""
    name, family = name_of(node), node.dialect
    if family == "tensorflow" and name in SETTINGS:
        key, pattern, effect = SETTINGS[name]
        given = node.attributes.get(key, [])
        texts = given if isinstance(given, list) else [given]
        return None if all(re.fullmatch(pattern, str(one), re.S) for one in texts) else effect
    if name == "XlaCallModule" and re.search(_CALLBACK, str(node.attributes.get("module"))):
        return PYTHON
    if name == "StringNormalizer":  # the C library may read a locale's name as a file path
        locale = node.attributes.get("locale", "")
        return None if isinstance(locale, str) and not re.search(r"[/\\]", locale) else READS
    if family == "tflite":  # a Flex op whose options are damaged
        family, name = "tensorflow", name.removeprefix("Flex")
    elif family not in _TABLES and node.extension and "." in family:
        family = "onnx"  # the dialect is a contributed domain
    elif family == "onnx" and name != "ATen":
        return None  # a model's own function may be named Send, or the like
    return effect_named(family, name)


def effect_named(family: str, name: str) -> str | None:
    tables = _TABLES.get(family, ())
    return next((effect for pattern, effect in tables if pattern.fullmatch(name)), None)


def name_of(node: Node) -> str:
    """The name under which the tables list an op. For a custom call, that is its target."""
    if node.dialect == "aten":
        return ".".join(node.op.split(".")[:2])
    if node.dialect == "stablehlo" and "call_target_name" in node.attributes:
        return str(node.attributes["call_target_name"])
    return node.rule or node.op if node.dialect in ("tensorflow", "stablehlo") else node.op


def display_name(node: Node) -> str:
    """The name of an op for a message, with its target if it is a custom call."""
    target = node.attributes.get("call_target_name")
    return f"{node.op} @{target}" if target else node.op


def path_effect(name: str) -> str:
    """What one of PATH_OPERANDS does with its path."""
    return WRITES if name in SAVERS or name in CACHES else READS


def leaves_folder(path: str) -> bool:
    """Whether a path is absolute, has a `..` part or is a URL."""
    parts = path.replace("\\", "/").split("/")
    return bool(path) and (not parts[0] or ".." in parts or ":" in parts[0])


def nodes_in(graphs: Iterable[Graph]) -> Iterator[Node]:
    pending = list(graphs)
    for graph in pending:
        for node in graph.nodes:
            yield node
            pending += node.bodies()


def all_nodes(model: Model) -> Iterator[Node]:
    """The nodes of every body and function, then those that the reader left out. Some repeat."""
    yield from nodes_in([model.graph, *model.functions.values()])
    yield from model.all_ops()
