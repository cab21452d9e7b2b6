"""One call of each op on strings, encoded media and records."""

import numpy as np
import tensorflow as tf

from tests.dialects.tensorflow.dense_cases import IMAGE, X, each
from tests.dialects.tensorflow.single import (
    Case,
    Made,
    Many,
    fed,
    floats,
    ints,
    long,
    texts,
)

F = floats
PIXELS = np.zeros((4, 5, 3), np.uint8)
JPEG, PNG = (Made(lambda f=f: f(PIXELS)) for f in (tf.io.encode_jpeg, tf.io.encode_png))
GIF = bytes.fromhex("47494638396101000100800000000000ffffff2c00000000010001000002024401003b")
WAV = Made(lambda: tf.audio.encode_wav(tf.zeros([9, 2]), 8000))

STRINGS = [
    *each(
        "EncodeBase64 StringLower StringUpper StringStrip StringLength DecodeCompressed",
        texts(2, 3),
    ),
    *each("DecodeBase64 StringToNumber", texts(2, 3, text=b"1234")),
    *each("StringToHashBucket StringToHashBucketFast", texts(2, 3), num_buckets=5),
    Case("StringToHashBucketStrong", texts(2, 3), num_buckets=5, key=[1, 2]),
    *each("AsString SerializeTensor", X),
    Case("RegexReplace", texts(2, 3), "1", "x"),
    Case("RegexFullMatch", texts(2, 3), "1"),
    Case("StaticRegexReplace", texts(2, 3), pattern="1", rewrite="x"),
    Case("StaticRegexFullMatch", texts(2, 3), pattern="1"),
    Case("StringFormat", Many([X])),
    Case("StringJoin", Many([texts(2, 3), "-", texts(2, 3)])),
    Case("Substr", texts(2, 3), ints(3), ints(3)),
    Case("ReduceJoin", texts(2, 3), [0], keep_dims=True),
    *each("StringSplit StringSplitV2", texts(3), " "),
    Case(
        "StringNGrams",
        *(texts(3), fed(long([0, 1, 3]))),
        **dict.fromkeys(("separator", "left_pad", "right_pad"), "-"),
        ngram_widths=[2],
        pad_width=1,
        preserve_short_sequences=False,
    ),
    Case("Fingerprint", X, "farmhash64"),
    Case("UnicodeScript", ints(2, 3)),
    Case("UnicodeTranscode", texts(2, 3), input_encoding="UTF-8", output_encoding="UTF-8"),
    *each("UnicodeDecode UnicodeDecodeWithOffsets", texts(2, 3), input_encoding="UTF-8"),
    Case("UnicodeEncode", ints(3), fed(long([0, 1, 3])), output_encoding="UTF-8"),
    Case("DecodeRaw", texts(2, 3), out_type=tf.int16),
    Case("DecodePaddedRaw", texts(2, 3), 12, out_type=tf.int32),
    Case("DecodeCSV", texts(3, text=b"1,a"), Many([[0.0], ["x"]])),
    *each("EncodeJpeg EncodePng", fed(PIXELS)),
    Case("EncodeJpegVariableQuality", fed(PIXELS), 90),
    *each("DecodeJpeg ExtractJpegShape", JPEG),
    Case("DecodeAndCropJpeg", JPEG, [1, 1, 2, 3], channels=1),
    Case("DecodePng", PNG, channels=4, dtype=tf.uint16),
    Case("DecodeImage", PNG, expand_animations=False),
    Case("DecodeGif", GIF),
    Case("EncodeWav", X, 8000),
    Case("DecodeWav", WAV),
    Case("DecodeWav", WAV, desired_channels=1, desired_samples=20),
    *each("HistogramSummary ScalarSummary", "tag", 1.0),
    Case("ImageSummary", "tag", IMAGE),
    Case("AudioSummaryV2", "tag", X, 8000.0),
    Case("TensorSummary", X),
    Case("Timestamp"),
    Case("DebugNanCount", X, tensor_name="x0:0"),
]

EMPTY = texts(3, text=b"")
DENSE = {"dense_shapes": [[2], [None, 2]], "sparse_types": [tf.int64, tf.string]}
DEFAULTS = Many([[1.0, 2.0], 0.0])
SEQUENCE = {
    "context_sparse_types": [tf.int64],
    "context_dense_shapes": [[2]],
    "feature_list_sparse_types": [tf.float32],
    "feature_list_dense_types": [tf.int64],
    "feature_list_dense_shapes": [[4]],
}
RECORDS = [
    Case("ParseExample", EMPTY, EMPTY, Many("ab"), Many("cd"), DEFAULTS, **DENSE),
    Case(
        "ParseSingleExample",
        *("", DEFAULTS),
        num_sparse=2,
        sparse_keys=["a", "b"],
        dense_keys=["c", "d"],
        **DENSE,
    ),
    *[
        Case(
            "ParseExampleV2",
            *(records, records, ["a", "b"], ["c", "d"], ["e"], DEFAULTS),
            num_sparse=2,
            ragged_value_types=[tf.float32],
            ragged_split_types=[tf.int32],
            **DENSE,
        )
        for records in (EMPTY, "")
    ],
    *[
        Case(
            "ParseSequenceExampleV2",
            *(records, records, ["a"], ["b"], ["c"], ["d"], ["e"], ["f"], [True]),
            Many([[1.0, 2.0]]),
            **dict.fromkeys(("Ncontext_sparse", "Nfeature_list_sparse", "Nfeature_list_dense"), 1),
            context_ragged_value_types=[tf.string],
            context_ragged_split_types=[tf.int64],
            feature_list_ragged_value_types=[tf.float32],
            feature_list_ragged_split_types=[tf.int32],
            **SEQUENCE,
        )
        for records in (EMPTY, "")
    ],
    Case(
        "ParseSingleSequenceExample",
        *("", ["e"], Many("a"), Many("b"), Many("d"), Many("e"), Many([[1.0, 2.0]]), ""),
        **SEQUENCE,
    ),
]


CASES = STRINGS + RECORDS
