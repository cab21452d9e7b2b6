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
