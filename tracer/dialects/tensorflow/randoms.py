"""Random numbers. A stateless op gives the same values for the same seed."""

from __future__ import annotations

from tracer.dialects.tensorflow.table import shaped

_FLOAT = "dtype=float32"

shaped(
    "RandomUniform RandomStandardNormal TruncatedNormal ParameterizedTruncatedNormal",
    "[*s] -> *s",
    _FLOAT,
    random=True,
)
shaped("RandomUniformInt", "[*s]; (); () -> *s", 1, random=True)
shaped("NonDeterministicInts", "[*s] -> *s", "dtype=int64", random=True)
shaped("RandomGamma RandomPoisson", "[*s]; *each -> *s,*each", 1, random=True)
shaped("RandomPoissonV2", "[*s]; *each -> *s,*each", "dtype=int64", random=True)
shaped("RandomShuffle", "*s -> *s", random=True)
shaped("Multinomial", "N,_; [count] -> N,count", "output_dtype=int64", random=True)

shaped(
    "StatelessRandomUniform StatelessRandomNormal StatelessTruncatedNormal",
    "[*s]; 2 -> *s",
    _FLOAT,
)
shaped(
    "StatelessRandomUniformV2 StatelessRandomNormalV2 StatelessTruncatedNormalV2",
    "[*s] -> *s",
    _FLOAT,
)
shaped(
    "StatelessRandomUniformFullInt StatelessRandomUniformFullIntV2", "[*s] -> *s", "dtype=uint64"
)
shaped(
    "StatelessRandomUniformInt StatelessRandomGammaV2 StatelessParameterizedTruncatedNormal",
    "[*s]; 2 -> *s",
    2,
)
shaped("StatelessRandomUniformIntV2 StatelessRandomGammaV3", "[*s] -> *s", 4)
shaped("StatelessRandomPoisson StatelessRandomBinomial", "[*s]; 2 -> *s", "dtype=int64")
shaped("StatelessMultinomial", "N,_; [count]; 2 -> N,count", "output_dtype=int64")
shaped("StatelessShuffle RandomIndexShuffle", "*s -> *s")
shaped("StatelessRandomGetKeyCounter", "2 -> 1; 2", "uint64")
shaped("StatelessRandomGetKeyCounterAlg", "2 -> 1; 2; ()", "uint64", "uint64", "int32")
shaped("StatelessRandomGetAlg", "-> ()", "int32")
shaped("StochasticCastToInt", "*s -> *s", "Tout=")
shaped("SobolSample", "[size]; [count] -> count,size", _FLOAT)

shaped("StatefulStandardNormal", "*; [*s] -> *s", _FLOAT, random=True)
shaped(
    "StatefulStandardNormalV2 StatefulTruncatedNormal StatefulUniform",
    "*; *; [*s] -> *s",
    _FLOAT,
    random=True,
)
shaped("StatefulUniformInt StatefulRandomBinomial", "*; *; [*s] -> *s", "dtype=int64", random=True)
shaped("StatefulUniformFullInt", "*; *; [*s] -> *s", "dtype=uint64", random=True)
shaped("RngReadAndSkip", "-> 3", "int64", random=True)
shaped("RngSkip", "->", random=True)

shaped(
    "AllCandidateSampler FixedUnigramCandidateSampler LearnedUnigramCandidateSampler"
    " LogUniformCandidateSampler ThreadUnsafeUnigramCandidateSampler UniformCandidateSampler",
    "N,num_true -> num_sampled; N,num_true; num_sampled",
    "int64",
    "float32",
    sizes={"num_true": None, "num_sampled": None},
    random=True,
)
shaped("ComputeAccidentalHits", "_,_; _ -> hits?; hits; hits", "int32", "int64", "float32")
