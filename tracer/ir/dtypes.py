"""Element types, by their NumPy names (ml_dtypes' names where NumPy has none).

An `nf4` tensor holds 4-bit indices into the NormalFloat palette.
"""

PACKED_INTEGERS = frozenset({"int2", "int4", *[f"uint{bits}" for bits in range(1, 8)]})
INTEGERS = PACKED_INTEGERS | {f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)}
FLOATS = frozenset({"float16", "bfloat16", "float32", "float64"})
WIDE_INTEGERS = frozenset({"int32", "int64"})  # of sizes and indices; narrower ones may be codes
# Values that are no tensors have a dtype too.
NO_TENSORS = frozenset({"sequence", "optional", "map", "tuple", "token", "resource", "variant"})

STRUCT_CODES = {
    "bool": "?",
    "int8": "b",
    "uint8": "B",
    "int16": "h",
    "uint16": "H",
    "int32": "i",
    "uint32": "I",
    "int64": "q",
    "uint64": "Q",
    "float16": "e",
    "float32": "f",
    "float64": "d",
}


def bit_width(dtype: str | None) -> int | None:
    """The bits that one element takes, or None where that is not fixed."""
    if dtype == "bool":
        return 8
    digits = (dtype or "").partition("_")[0].lstrip("abcdefghijklmnopqrstuvwxyz")
    return int(digits) if digits.isdecimal() and len(digits) < 9 else None


def integer_range(dtype: str) -> tuple[int, int]:
    """The least and the greatest value of an integer type."""
    bits = int(dtype.lstrip("uint"))
    if dtype.startswith("u"):
        return 0, (1 << bits) - 1
    return -(1 << bits - 1), (1 << bits - 1) - 1


ONNX_DTYPES = {
    1: "float32",
    2: "uint8",
    3: "int8",
    4: "uint16",
    5: "int16",
    6: "int32",
    7: "int64",
    8: "string",
    9: "bool",
    10: "float16",
    11: "float64",
    12: "uint32",
    13: "uint64",
    14: "complex64",
    15: "complex128",
    16: "bfloat16",
    17: "float8_e4m3fn",
    18: "float8_e4m3fnuz",
    19: "float8_e5m2",
    20: "float8_e5m2fnuz",
    21: "uint4",
    22: "int4",
    23: "float4_e2m1fn",
    24: "float8_e8m0fnu",
    25: "uint2",
    26: "int2",
    27: "float6_e2m3fn",
    28: "float6_e3m2fn",
}
