"""Linear algebra on the last two axes."""

from __future__ import annotations

from functools import partial

from tracer import dims
from tracer.dialects.idioms.operands import require_min_rank
from tracer.dialects.lowering import Lowering
from tracer.dialects.tensorflow import op_values
from tracer.dialects.tensorflow.table import dialect, emit_results, shaped, unspecified
from tracer.dims import Dim
from tracer.facts.fact import Fact, Shape
from tracer.meanings import selections
from tracer.meanings.algebra import linear_algebra, numpy_values, triangle_solved
from tracer.meanings.creation import Fill
from tracer.steps.record import Ref

shaped(
    "MatrixBandPart BatchMatrixBandPart", "*b,M,N; (); () -> *b,M,N", values=selections.band_part
)
for _names, _signature, _function in (
    ("Cholesky BatchCholesky", "*b,M,M -> *b,M,M", "cholesky"),
    ("MatrixInverse BatchMatrixInverse", "*b,M,M -> *b,M,M", "inv"),
    ("MatrixDeterminant BatchMatrixDeterminant", "*b,M,M -> *b", "det"),
    ("LogMatrixDeterminant", "*b,M,M -> *b; *b", "slogdet"),
    ("MatrixSolve BatchMatrixSolve", "*b,M,M; *b,M,K -> *b,M,K", "solve"),
):
    shaped(
        _names, _signature, values=partial(linear_algebra, _function), settings={"adjoint": False}
    )
shaped("MatrixExponential MatrixLogarithm MatrixSquareRoot", "*b,M,M -> *b,M,M")
shaped("CholeskyGrad BatchCholeskyGrad", "*b,M,M; *b,M,M -> *b,M,M")
shaped("MatrixSolveLs BatchMatrixSolveLs", "*b,M,N; *b,M,K; () -> *b,N,K")
shaped("TridiagonalSolve", "*b,3,M; *b,M,K -> *b,M,K")
shaped("TridiagonalMatMul", "*b,1,M; *b,1,M; *b,1,M; *b,M,N -> *b,M,N")
shaped("SelfAdjointEig BatchSelfAdjointEig", "*b,M,M -> *b,M+1,M")
shaped("Lu", "*b,M,M -> *b,M,M; *b,M", 0, "output_idx_type=int32")
shaped("Cross", "*b,3; *b,3 -> *b,3", values=partial(numpy_values, "cross", ()))
shaped("Diag", "*s -> *s,*s", values=op_values.spread_diagonally)
shaped("MatrixDiag BatchMatrixDiag", "*b,N -> *b,N,N", values=selections.diagonal_matrix)
shaped(
    "MatrixDiagPart BatchMatrixDiagPart",
    "*b,M,N -> *b,min(M,N)",
    values=partial(selections.diagonals, ""),
)
shaped(
    "MatrixSetDiag BatchMatrixSetDiag",
    "*b,M,N; *b,min(M,N) -> *b,M,N",
    values=partial(selections.with_diagonals, ""),
)


@dialect.op("MatrixTriangularSolve", "BatchMatrixTriangularSolve", "BandedTriangularSolve")
def triangular_solve(op: Lowering) -> list[Ref]:
    matrix, right = op.inputs(2)
    batch = op.scope.broadcast([op.shape(matrix)[:-2], op.shape(right)[:-2]])
    if op.name.startswith("Banded"):
        return op.shaped(op.name, "*a,_,M; *b,M,K -> *batch,M,K", sizes={"batch": batch})
    values = partial(triangle_solved, op.attr("lower", True), op.attr("adjoint", False))
    return op.shaped(op.name, "*a,M,M; *b,M,K -> *batch,M,K", sizes={"batch": batch}, values=values)


@dialect.op("Qr")
def qr(op: Lowering) -> list[Ref]:
    inner = "M" if op.attr("full_matrices", False) else "min(M,N)"
    return op.shaped("Qr", f"*b,M,N -> *b,M,{inner}; *b,{inner},N")


@dialect.op("Svd", "BatchSvd")
def svd(op: Lowering) -> list[Ref]:
    if not op.attr("compute_uv", True):
        (values,) = op.shaped("Svd", "*b,M,N -> *b,min(M,N)")
        return [values, *[unspecified(op, values.fact.dtype) for _ in "uv"]]
    left, right = ("M", "N") if op.attr("full_matrices", False) else ("min(M,N)", "min(M,N)")
    return op.shaped("Svd", f"*b,M,N -> *b,min(M,N); *b,M,{left}; *b,N,{right}")


@dialect.op("Eig", "SelfAdjointEigV2", "BatchSelfAdjointEigV2")
def eig(op: Lowering) -> list[Ref]:
    dtypes = [op.attr("Tout", 0)]
    if op.attr("compute_v", True):
        return op.shaped(op.name, "*b,M,M -> *b,M; *b,M,M", dtypes=dtypes)
    (values,) = op.shaped(op.name, "*b,M,M -> *b,M", dtypes=dtypes)
    return [values, unspecified(op, values.fact.dtype)]


@dialect.op("DiagPart")
def diag_part(op: Lowering) -> list[Ref]:
    shape = op.shape(op.input(0))
    if not shape or len(shape) % 2:
        op.scope.fail_rank("input", shape, len(shape) // 2 * 2 + 2)
    half = op.scope.same_shape(shape[: len(shape) // 2], shape[len(shape) // 2 :], "two halves")
    return emit_results(op, Fact(op.input(0).fact.dtype, half), values=op_values.main_diagonal)


def _diagonals(op: Lowering, offsets: Ref) -> tuple[int, int]:
    """The lowest and the highest diagonal of a band."""
    given = op.ints(offsets)
    if len(given) not in (1, 2) or given[0] > given[-1]:
        op.invalid(f"{given} is not a range of diagonals")
    return given[0], given[-1]


def _band_shape(op: Lowering, matrix: Ref, offsets: Ref) -> Shape:
    require_min_rank(op, matrix, 2)
    *batch, rows, columns = op.shape(matrix)
    low, high = _diagonals(op, offsets)
    for reach, size in ((-low, rows), (high, columns)):
        if reach > 0:
            op.scope.at_most(reach + 1, size, "out-of-range", what="diagonal")
    longest = dims.minimum(rows + min(high, 0), columns - max(low, 0))
    return (*batch, *[high - low + 1] * (high > low), op.scope.count(longest, "diagonal"))


def _alignment(op: Lowering) -> str:
    return str(op.attr("align", "RIGHT_LEFT" if op.name.endswith("V3") else "LEFT_LEFT"))


@dialect.op("MatrixDiagPartV2", "MatrixDiagPartV3")
def band_of_matrix(op: Lowering) -> list[Ref]:
    band = Fact(op.input(0).fact.dtype, _band_shape(op, op.input(0), op.input(1)))
    return emit_results(op, band, values=partial(selections.diagonals, _alignment(op)))


@dialect.op("MatrixSetDiagV2", "MatrixSetDiagV3")
def matrix_with_band(op: Lowering) -> list[Ref]:
    matrix, band, offsets = op.inputs(3)
    if op.is_known(offsets) and band.fact.shape is not None:
        op.scope.same_shape(_band_shape(op, matrix, offsets), op.shape(band), "diagonals")
    values = partial(selections.with_diagonals, _alignment(op))
    return emit_results(op, Fact(matrix.fact.dtype, op.shape(matrix)), values=values)


@dialect.op("MatrixDiagV2", "MatrixDiagV3")
def matrix_of_band(op: Lowering) -> list[Ref]:
    band, offsets, *stated = op.inputs(4)
    low, high = _diagonals(op, offsets)
    require_min_rank(op, band, 1 + (high > low))
    *batch, length = op.shape(band)
    if high > low:
        op.scope.equal(batch.pop(), high - low + 1, what="number of diagonals")
    fewest = [length - min(high, 0), length + max(low, 0)]
    given = [op.sizes(one, 1)[0] for one in stated]
    if given == [-1, -1]:
        given = [dims.maximum(*fewest)] * 2
    sizes: list[Dim] = []
    for size, needed in zip(given, fewest):
        if size == -1:
            size = needed
        elif dims.least(size) < 0:
            size = op.scope.unknown(dims.unknown_cause(size))
        op.scope.at_most(needed, size, what="diagonals and matrix")
        sizes.append(size)
    filled = op.emit(Fill(), op.literal([*batch, *sizes]), op.input(4))
    values = partial(selections.with_diagonals, _alignment(op))
    return op.shaped(op.name, "*s -> *s", filled, band, offsets, values=values)
