"""One call of each op that draws random numbers."""

import numpy as np
import tensorflow as tf

from tests.dialects.tensorflow.dense_cases import X, each
from tests.dialects.tensorflow.single import (
    Case,
    Made,
    ints,
    long,
)

KEY = np.uint64([1]), np.uint64([1, 2]), 1
GENERATOR = Made(lambda: tf.Variable(long([1, 2, 3])).handle)
CASES = [
    *each("RandomUniform RandomStandardNormal TruncatedNormal", [2, 3], dtype=tf.float64),
    Case("ParameterizedTruncatedNormal", [2, 3], *map(np.float64, (0, 1, -1, 1))),
    Case("RandomUniformInt", [2, 3], long(0), long(5)),
    Case("NonDeterministicInts", [2, 3]),
    *each("RandomGamma RandomPoissonV2", [4], X),
    Case("RandomShuffle", X),
    Case("Multinomial", X, 5),
    Case("StatelessMultinomial", X, 5, [1, 2]),
    *each(
        "StatelessRandomUniform StatelessRandomNormal StatelessTruncatedNormal"
        " StatelessRandomUniformFullInt",
        [2, 3],
        [1, 2],
    ),
    *each(
        "StatelessRandomUniformV2 StatelessRandomNormalV2 StatelessTruncatedNormalV2"
        " StatelessRandomUniformFullIntV2",
        [2, 3],
        *KEY,
    ),
    Case("StatelessRandomUniformInt", [2, 3], [1, 2], 0, 5),
    Case("StatelessRandomUniformIntV2", [2, 3], *KEY, 0, 5),
    Case("StatelessRandomGammaV2", [4, 2, 3], [1, 2], X),
    Case("StatelessRandomGammaV3", [4, 2, 3], *KEY, X),
    Case("StatelessRandomPoisson", [4, 2, 3], [1, 2], X, dtype=tf.int32),
    Case("StatelessRandomBinomial", [4, 2, 3], [1, 2], X, X),
    Case("StatelessParameterizedTruncatedNormal", [2, 3], [1, 2], 0.0, 1.0, -1.0, 1.0),
    Case("StatelessShuffle", X, *KEY),
    *each("StatelessRandomGetKeyCounter StatelessRandomGetKeyCounterAlg", [1, 2]),
    Case("StatelessRandomGetAlg"),
    Case("RandomIndexShuffle", ints(3), np.uint32([1, 2, 3]), 9),
    Case("SobolSample", 3, 5, 0),
    *each(
        "StatefulStandardNormalV2 StatefulTruncatedNormal StatefulUniform StatefulUniformFullInt",
        *(GENERATOR, 1, [2, 3]),
    ),
    Case("StatefulUniformInt", GENERATOR, 1, [2, 3], 0, 5),
    Case("StatefulRandomBinomial", GENERATOR, 1, [2, 3], X, X),
    Case("RngReadAndSkip", GENERATOR, 1, np.uint64(5)),
    *each(
        "LearnedUnigramCandidateSampler LogUniformCandidateSampler UniformCandidateSampler"
        " ThreadUnsafeUnigramCandidateSampler",
        ints(2, 3, dtype=np.int64),
        num_true=3,
        num_sampled=4,
        unique=True,
        range_max=9,
    ),
    Case("ComputeAccidentalHits", ints(2, 3, dtype=np.int64), long([0, 5]), num_true=3),
]
