"""Random numbers. A stateless op gives the same values for the same seed."""

from __future__ import annotations

from tracer.dialects.tensorflow.operands import signed

_FLOAT = "dtype=float32"

signed(
    "RandomUniform RandomStandardNormal TruncatedNormal ParameterizedTruncatedNormal",
    "[*s] -> *s",
    _FLOAT,
    random=True,
)
signed("RandomUniformInt", "[*s]; (); () -> *s", 1, random=True)
signed("NonDeterministicInts", "[*s] -> *s", "dtype=int64", random=True)
signed("RandomGamma RandomPoisson", "[*s]; *each -> *s,*each", 1, random=True)
signed("RandomPoissonV2", "[*s]; *each -> *s,*each", "dtype=int64", random=True)
signed("RandomShuffle", "*s -> *s", random=True)
signed("Multinomial", "N,_; [count] -> N,count", "output_dtype=int64", random=True)

signed(
    "StatelessRandomUniform StatelessRandomNormal StatelessTruncatedNormal",
    "[*s]; 2 -> *s",
    _FLOAT,
)
signed(
    "StatelessRandomUniformV2 StatelessRandomNormalV2 StatelessTruncatedNormalV2",
    "[*s] -> *s",
    _FLOAT,
)
signed(
    "StatelessRandomUniformFullInt StatelessRandomUniformFullIntV2", "[*s] -> *s", "dtype=uint64"
)
signed(
    "StatelessRandomUniformInt StatelessRandomGammaV2 StatelessParameterizedTruncatedNormal",
    "[*s]; 2 -> *s",
    2,
)
signed("StatelessRandomUniformIntV2 StatelessRandomGammaV3", "[*s] -> *s", 4)
signed("StatelessRandomPoisson StatelessRandomBinomial", "[*s]; 2 -> *s", "dtype=int64")
signed("StatelessMultinomial", "N,_; [count]; 2 -> N,count", "output_dtype=int64")
signed("StatelessShuffle RandomIndexShuffle", "*s -> *s")
signed("StatelessRandomGetKeyCounter", "2 -> 1; 2", "uint64")
signed("StatelessRandomGetKeyCounterAlg", "2 -> 1; 2; ()", "uint64", "uint64", "int32")
signed("StatelessRandomGetAlg", "-> ()", "int32")
signed("StochasticCastToInt", "*s -> *s", "Tout=")
signed("SobolSample", "[size]; [count] -> count,size", _FLOAT)

signed("StatefulStandardNormal", "*; [*s] -> *s", _FLOAT, random=True)
signed(
    "StatefulStandardNormalV2 StatefulTruncatedNormal StatefulUniform",
    "*; *; [*s] -> *s",
    _FLOAT,
    random=True,
)
signed("StatefulUniformInt StatefulRandomBinomial", "*; *; [*s] -> *s", "dtype=int64", random=True)
signed("StatefulUniformFullInt", "*; *; [*s] -> *s", "dtype=uint64", random=True)
signed("RngReadAndSkip", "-> 3", "int64", random=True)
signed("RngSkip", "->", random=True)

signed(
    "AllCandidateSampler FixedUnigramCandidateSampler LearnedUnigramCandidateSampler"
    " LogUniformCandidateSampler ThreadUnsafeUnigramCandidateSampler UniformCandidateSampler",
    "N,num_true -> num_sampled; N,num_true; num_sampled",
    "int64",
    "float32",
    sizes={"num_true": None, "num_sampled": None},
    random=True,
)
signed("ComputeAccidentalHits", "_,_; _ -> hits?; hits; hits", "int32", "int64", "float32")
