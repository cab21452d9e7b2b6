"""Layers that ncnn can run: drawn from a seed, and listed."""

from math import prod

from tests.dialects.ncnn.oracle import Case

ACTIVATIONS = ["", "9=1", "9=2 10=0.1,", "9=3 -23310=2,0.0,0.5", "9=4", "9=5", "9=6 10=0.2,0.5"]
STORAGES = ["float32", "float16", "bfloat16", "table"]


def shape(r, rank=None, low=1):
    return [r.randint(low, 6) for _ in range(rank or r.randint(1, 4))]


def array(number, values):
    return f"{-23300 - number}={','.join(map(str, [len(values), *values]))}"


def along(first, values):
    """Parameters for w, h and d, which are ten apart."""
    return " ".join(f"{first + 10 * i}={value}" for i, value in enumerate(values[::-1]))


def convolution(r):
    count, groups, is_transposed = r.randint(1, 3), r.choice([1, 1, 2, 3]), r.random() < 0.5
    inputs, outputs = groups * r.randint(1, 2), groups * r.randint(1, 2)
    taps, dilations, strides = ([r.randint(1, n) for _ in range(count)] for n in (3, 2, 3))
    space = [r.randint(5, 9) for _ in range(count)]
    pads = " ".join(f"{n}={r.randint(0, 2)}" for n in (4, 14, 15, 16, 24, 17) if r.random() < 0.6)
    pads = r.choice([pads, pads, "4=-233", "4=-234"])
    if is_transposed and "-" in pads:
        numbers = (25, 26, 27) if count == 3 else (20, 21)
        pads += "".join(f" {n}={size - 1}" for n, size in zip(numbers, space[::-1]))
    pads += r.choice(["", " 18=1" if is_transposed else " 18=0.5"])
    kind = "Deconvolution" if is_transposed else "Convolution"
    kind += "DepthWise" * (groups > 1) + {1: "1D", 2: "", 3: "3D"}[count]
    line = (
        f"{kind} 0={outputs} {along(1, taps)} {along(2, dilations)} {along(3, strides)} {pads}"
        f" 5={r.randint(0, 1)} 6={outputs * inputs // groups * prod(taps)} 7={groups}"
    )
    line = " ".join(w for w in line.split() if count == 3 or w[:3] not in ("24=", "17="))
    return Case(f"{line} {r.choice(ACTIVATIONS)}", [[inputs, *space]], 1, r.choice(STORAGES))


def pooling(r):
    count = r.randint(1, 3)
    taps, strides = ([r.randint(n, 3) for _ in range(count)] for n in (2, 1))
    mode = r.choice([0, 0, 1, 2, 3])
    rest = f"{along(1, taps)} {along(2, strides)} 5={mode} 6={r.randint(0, 1)}"
    rest += "".join(f" {n}={r.randint(0, 1)}" for n in (3, 13, 14, 15) if mode < 2)
    adaptive = f"7=1 {along(8, [r.choice([1, 2, 3, -233][: 2 + count]) for _ in range(count)])}"
    rest = r.choice([rest, rest, rest, "4=1", adaptive])
    kind = {1: "Pooling1D", 2: "Pooling", 3: "Pooling3D"}[count]
    return Case(f"{kind} 0={r.randint(0, 1)} {rest}", [shape(r, count + 1, 3)])


def binary(r):
    large = shape(r)
    small = [r.choice([1, size]) for size in large[: r.randint(1, len(large))]]
    small = r.choice([small, small, large[-1:]])
    if r.random() < 0.2:
        return Case(f"BinaryOp 0={r.randint(0, 18)} 1=1 2=1.5", [large])
    return Case(f"BinaryOp 0={r.randint(0, 18)}", r.sample([large, small], 2))


def crop(r):
    sizes = shape(r, low=4)
    axes = r.sample(range(len(sizes)), r.randint(1, len(sizes)))
    starts = [r.choice([0, 1, -3, -233]) for _ in axes]
    ends = [r.choice([0, -1, 9, -233, 2**31 - 1]) for _ in axes]
    axes = [axis - r.choice([0, len(sizes)]) for axis in axes]
    offsets = " ".join(f"{n}={r.randint(0, 1)}" for n in (0, 1, 2, 13))
    kept = " ".join(f"{n}={r.choice([2, 9, -233])}" for n in (3, 4, 5, 14))
    return r.choice(
        [
            Case(f"Crop {array(9, starts)} {array(10, ends)} {array(11, axes)}", [sizes]),
            Case(f"Crop {offsets} {kept} 6=1 8=1", [sizes]),
            Case(f"Crop {offsets}", [sizes, [size - 1 for size in sizes]]),
        ]
    )


def along_an_axis(r):
    sizes = shape(r, low=4)
    axis = r.randrange(-len(sizes), len(sizes))
    other = [*sizes]
    other[axis] = 2
    slices = r.choice([[1, -233, -233], [-233] * 3, [1, 1, -233]])
    return r.choice(
        [
            Case(f"Slice {array(0, slices)} 1={axis}", [sizes], 3),
            Case(f"Slice 2=1,-1 1={axis}", [sizes], 3),
            Case(f"Concat 0={axis}", [sizes, other]),
            Case(f"Softmax 0={axis} 1=1", [sizes]),
            Case(f"CumulativeSum 0={axis}", [sizes]),
            Case(f"GLU 0={axis}", [sizes]),
            Case(f"Flip {array(0, [axis])}", [sizes]),
            Case(f"Tile 0={axis % len(sizes)} 1=2", [sizes]),
        ]
    )


def regrouping(r):
    sizes = [r.choice([1, 2, 3, 4]) for _ in range(r.randint(1, 4))]
    axes = r.sample(range(len(sizes)), r.randint(1, len(sizes)))
    numbers = {1: [0], 2: [1, 0], 3: [2, 1, 0], 4: [2, 11, 1, 0]}[len(sizes)]
    target = r.sample(sizes, len(sizes))
    target[r.randrange(len(sizes))] = -1
    amounts = " ".join(f"{n}={r.randint(0, 2)}" for n in (0, 1, 2, 3, 7, 8))
    reduced = f"0={r.randint(0, 10)} 1={r.choice([0, 0, 1])} 2=2.0 4={r.randint(0, 1)} 5=1"
    line = r.choice(
        [
            f"Squeeze {array(3, axes)}",
            "Squeeze " + " ".join(f"{n}={r.randint(0, 1)}" for n in (0, 1, 2, 11)),
            f"ExpandDims {array(3, axes[:1])}",
            f"Permute 0={r.randrange(prod(range(1, len(sizes) + 1)))}",
            "Reshape " + " ".join(f"{n}={size}" for n, size in zip(numbers, target)),
            r.choice(["Reshape 0=0 1=-1", "Reshape 0=-1 1=0 2=1", 'Reshape 6="-1,*(0c,0d),0h"']),
            f"Tile {array(2, [r.randint(1, 2) for _ in range(r.randint(1, 4))])}",
            f"Reduction {reduced} {array(3, axes)}",
            f"Padding {amounts} 4={r.randint(0, 1)} 5=0.5",
        ]
    )
    return Case(line, [sizes])


def interp(r):
    scales = ["1=2.0 2=1.5", "1=1.25 2=2.5", "1=1.6 2=1.1", "1=1.1 2=1.1"]
    sizes = r.choice([*scales, "3=5 4=9", '9="*(0w,2),+(0h,1)"'])
    line = f"Interp 0={r.randint(1, 3)} {sizes} 6={r.randint(0, 1)}"
    return Case(line, [shape(r, r.choice([1, 2, 3, 3]), 4)])


def gemm(r):
    m, n, k = shape(r, 3, 2)
    swaps, fixed = [r.randint(0, 1), r.randint(0, 1)], r.choice([(0, 0), (0, 1), (1, 0)])
    shapes = [[m, k][:: -1 if swaps[0] else 1], [k, n][:: -1 if swaps[1] else 1]]
    shapes = [one for one, is_fixed in zip(shapes, fixed) if not is_fixed]
    addend = r.choice([None, None, [1], [m], [n], [m, 1], [m, n], [1, n]])
    line = (
        f"Gemm 0=0.5 1=2.0 2={swaps[0]} 3={swaps[1]} 4={fixed[0]} 5={fixed[1]} 6={int(not addend)}"
        f" 7={m} 8={n} 9={k} 10={r.randint(-1, 4)} 11={r.randint(0, 1)} 14={r.randint(0, 1)}"
    )
    return Case(line, shapes + [addend] * bool(addend), 1, r.choice(STORAGES))


def matmul(r):
    k, is_swapped = r.randint(1, 4), r.randint(0, 1)
    left = [r.choice([1, 2]), r.choice([1, 3]), 5, k][-r.randint(1, 4) :]
    right = [r.choice([1, 2]), r.choice([1, 3]), *([4, k] if is_swapped else [k, 4])]
    return Case(f"MatMul 0={is_swapped}", [left, r.choice([[k], right[2:], right[1:], right])])


def norm(r):
    sizes = shape(r, low=2)
    sizes[0] *= 2
    size, affine = prod(sizes[-r.randint(1, max(len(sizes) - 1, 1)) :]), r.randint(0, 1)
    lines = [
        f"LayerNorm 0={size} 1=0.01 2={affine}",
        f"RMSNorm 0={size} 2={affine}",
        f"GroupNorm 0=2 1={sizes[0]} 3={affine}",
        f"BatchNorm 0={sizes[0]} 1=0.1",
        f"Scale 0={sizes[0]} 1={affine}",
        f"PReLU 0={r.choice([1, sizes[0]])}",
        f"InnerProduct 0=3 1={affine} 2={3 * prod(sizes)} {r.choice(ACTIVATIONS)}",
        f"MVN 0={affine} 1={r.randint(0, 1)} 2=0.1",
        f"Normalize 0={affine} 4={r.randint(0, 1)} 1=1 3=1 2=0.5 9={r.randint(0, 2)}",
    ]
    return Case(r.choice(lines), [sizes])


def patches(r):
    taps, dilations, strides = ([r.randint(1, n) for _ in "hw"] for n in (3, 2, 2))
    pads = dict(zip((14, 4, 16, 15), [r.randint(0, 1) for _ in range(4)]))
    window = f"{along(1, taps)} {along(2, dilations)} {along(3, strides)} "
    window += " ".join(f"{number}={amount}" for number, amount in pads.items())
    space = [6 + pads[14] + pads[16], 7 + pads[4] + pads[15]]
    out = [(n - (k - 1) * d - 1) // s + 1 for n, k, d, s in zip(space, taps, dilations, strides)]
    shifts = [[2 * prod(taps), *out], [prod(taps), *out]][: r.randint(1, 2)]
    deformed = f"DeformableConv2D 0=3 5=1 6={12 * prod(taps)} {window} {r.choice(ACTIVATIONS)}"
    return r.choice(
        [
            Case(f"Unfold {window} 18={r.choice([0.0, 0.5])}", [[4, 6, 7]]),
            Case(f"Fold {window} 20=7 21=6", [[2 * prod(taps), prod(out)]]),
            Case(deformed, [[4, 6, 7], *shifts]),
        ]
    )


def sampling(r):
    count, is_fused = r.randint(2, 3), r.randint(0, 1)
    line = f"GridSample 0={r.randint(1, 5 - count)} 1={r.randint(1, 3)} 2={r.randint(0, 1)}"
    points = shape(r, count, 2)
    grid = [count, *points] if is_fused else [*points, count]
    return Case(f"{line} 3={is_fused}", [shape(r, count + 1, 2), grid])


def placing(r):
    sizes = shape(r, low=4)
    box, axis = [size - 2 for size in sizes], r.randrange(-len(sizes), len(sizes))
    offsets = " ".join(f"{n}={r.randint(0, 2)}" for n in (0, 1, 2, 13))
    starts = [r.choice([-233, 1, 2, 1 - size]) for size in sizes]
    listed = r.choice([array(9, starts), f"{array(9, [1])} {array(11, [axis])}"])
    response = f"LRN 0={r.randint(0, 1)} 1={r.randint(1, 5)} 2=0.5 3=1.5 4=2.0"
    return r.choice(
        [
            Case(f"CopyTo {r.choice([offsets, listed])}", [sizes, r.choice([box, box, sizes])]),
            Case(f"Diag 0={r.randint(-2, 2)}", [sizes[:2]]),
            Case(response, [sizes[:3]]),
            Case(f"StatisticsPooling 0={r.randint(0, 1)}", [sizes]),
            Case(f"Bias 0={sizes[0]}", [sizes]),
        ]
    )


DRAWN = [convolution, pooling, binary, crop, along_an_axis, regrouping, interp, gemm, matmul, norm]
DRAWN += [patches, sampling, placing]

_ON_AN_IMAGE = """
AbsVal; BNLL; DeepCopy; Erf; Flatten; Mish; Noop; Sigmoid; Softplus; Swish; TanH
Bias 0=4; CELU 0=2.0; StatisticsPooling; StatisticsPooling 0=1
ELU; Clip 0=-0.5 1=0.5; Clip 0=0 1=6; Dropout 0=0.5; Dropout; Exp 0=2.0 1=0.5 2=1.0; Exp; Log 2=9.0
Log 0=10.0 2=9.0; GELU; GELU 0=1; HardSigmoid; HardSwish; HardSwish 0=0.166666672; InstanceNorm 0=4
LRN; Packing; Cast 0=1 1=1; Power 0=2.0 1=0.5 2=1.0; ReLU; ReLU 0=0.1; SELU; Shrink 0=0.2
Threshold 0=0.1; ShuffleChannel 0=2; ShuffleChannel 0=2 1=1; PixelShuffle 0=2; PixelShuffle 0=2 1=1
Reorg 0=2; Reorg 0=2 1=1; Quantize 0=4; Unfold 1=3 3=2 4=1; Unfold 1=2 4=-233; Normalize 3=4
Padding 0=1 2=2 4=2; Padding 0=1 6=4; PriorBox 0=3.0, 1=5.0, 2=2.0,3.0 9=30 10=30
PriorBox 0=0.1,0.2 2=1.0,2.0 9=-233 10=-233; Pooling 1=7 2=2; Pooling 1=7 2=2 5=1
Shrink 0=0.2 1=1.0; ELU 0=0.7; SELU 0=0.7 1=2.0; HardSigmoid 0=0.7 1=0.1; HardSwish 0=0.7 1=0.1
Threshold 0=0.5; InstanceNorm 0=4 1=0.5 2=0; Normalize 1=1 3=4; Padding 0=1 3=2 7=1 6=5
Reshape 0=5; Softmax 0=3 1=1; Slice 0=1,1
Reshape 6="//(0w,2),-1" 12=233; Reshape 0=-1 1=4 2=1 12=0 13=0; Reshape 0=7 1=24 13=233 12=1
Interp 0=2 9="floor(*(0w,1.5)),ceil(/(0h,4))"; Interp 0=1 9="trunc(sqrt(*(0w,7))),lshift(0h,1)"
Crop 19="1,//(0h,2)" 20="-(0w,1),0h" 21="2,1"; Einsum 0=107,105,106,45,62,105,106
"""
_INT8 = [
    Case("Convolution 0=3 1=3 5=1 6=108 8=2", [[4, 6, 7]]),
    Case("Convolution 0=3 1=3 5=1 6=108 8=102 9=1", [[4, 6, 7]]),
    Case("ConvolutionDepthWise 0=4 1=3 5=1 6=72 7=2 8=1", [[4, 6, 7]]),
    Case("ConvolutionDepthWise 0=4 1=3 5=1 6=36 7=4 8=2", [[4, 6, 7]]),
    Case("InnerProduct 0=3 1=1 2=24 8=2", [[8]]),
    Case("Embed 0=4 1=3 2=1 3=12 18=2", [[5]]),
    Case("LSTM 0=3 1=96 2=2 8=2", [[5, 4]]),
    Case("Gemm 3=1 5=1 6=1 8=3 9=4 10=4 18=2", [[5, 4]]),
    Case("MultiHeadAttention 0=4 1=2 2=16 18=2", [[5, 4]]),
]
LISTED = [
    *[
        Case(line.strip(), [[4, 6, 7]])
        for line in _ON_AN_IMAGE.strip().replace("\n", ";").split(";")
    ],
    *[Case(f"UnaryOp 0={code}", [[3, 4]]) for code in range(28)],
    *[Case(case.layer, case.shapes, 1, "int8") for case in _INT8],
    *[Case(f"Gemm 3=1 5=1 6=1 8=3 9=70 10=4 18={n}", [[5, 70]]) for n in (400, 611, 802)],
    Case("MultiHeadAttention 0=4 1=2 2=16 18=410", [[5, 4]]),
    *[Case(f"Interp 0=1 3=46 4={width}", [[1, 14, 26]]) for width in (22, 82)],
    *[Case(f"Interp 0={kind} 1=0.7 2=1.1", [[2, 9, 6]]) for kind in (1, 2, 3)],
    *[Case(f"Interp 0={kind} 5=1 1=2.0 2=3.0", [[2, 4, 5], [2, 7, 9]]) for kind in (1, 2, 3)],
    *[Case(f"BinaryOp 0={code}", [[7, 9], [7, 9]]) for code in range(19)],
    Case("ROIPooling 0=2 1=3 2=2.0", [[4, 6, 7], [4]]),
    Case("Split", [[3, 4]], 2),
    Case("MemoryData 0=2 1=3 2=4", []),
    Case("MemoryData 0=2 1=3 11=5 2=4 21=0", [], 1, "float16"),
    Case("Convolution 0=3 1=1 5=1 6=12", [[4]]),
    Case("Convolution 0=3 1=2 6=12", [[5, 6]]),
    Case("Convolution 0=3 1=2 5=1 19=1", [[4, 6, 7], [3, 4, 2, 2], [3]]),
    Case("DeconvolutionDepthWise 0=6 1=2 3=2 7=2 28=1", [[4, 6, 7], [4, 3, 2, 2]]),
    Case("InnerProduct 0=3 1=1 2=12", [[5, 4]]),
    Case("InnerProduct 0=3 1=1 2=12", [[1, 4]]),
    Case("Embed 0=4 1=3 2=1 3=12", [[5]]),
    Case("Eltwise 0=1 1=2.0,-1.0", [[3, 4], [3, 4]]),
    Case("Eltwise 0=0", [[3, 4]] * 3),
    Case("Eltwise 0=2", [[3, 4]] * 2),
    Case("Scale 0=-233", [[3, 4, 5], [3]]),
    Case("Concat 0=0", [[3, 4], [4]]),
    Case("Interp 0=1 5=1", [[3, 4, 5], [2, 8, 9]]),
    Case("Interp 0=2 5=1", [[3, 4, 5], [2, 8, 9]]),
    Case("Einsum 0=105,107,44,107,106,45,62,105,106", [[3, 4], [4, 5]]),
    Case("Einsum 0=105,105", [[3, 3]]),
    Case("CopyTo 0=1 1=1", [[4, 5], [2, 2]]),
    Case("Diag 0=1", [[3]]),
    Case("Diag 0=-2", [[4, 5]]),
    Case("RNN 0=3 1=24 2=2", [[5, 4], [2, 3]], 2),
    Case("GRU 0=3 1=36", [[5, 4], [1, 3]], 2),
    Case("GRU 0=3 1=72 2=2", [[5, 4]]),
    Case("LSTM 0=3 1=48 2=1", [[5, 4]]),
    Case("LSTM 0=3 1=96 2=2", [[5, 4], [2, 3], [2, 3]], 3),
    Case("LSTM 0=2 1=96 2=2 3=3", [[5, 4], [2, 2], [2, 3]], 3),
    Case("MultiHeadAttention 0=4 1=2 2=24 3=6 4=6", [[5, 6]]),
    Case("MultiHeadAttention 0=4 1=2 2=16 3=3 4=2 5=1", [[5, 4], [6, 3], [6, 2], [2, 5, 6]]),
    Case("MultiHeadAttention 0=4 1=2 2=16 5=1 6=0.3", [[5, 4], [6, 4], [5, 6]]),
    Case("SDPA 5=1", [[4, 5, 3], [2, 6, 3], [2, 6, 7], [5, 6]]),
    Case("RotaryEmbed", [[2, 5, 4], [5, 2], [5, 2]]),
    Case("RotaryEmbed 0=1", [[5, 4], [5, 2], [5, 2]]),
    Case("Spectrogram 0=8 2=3", [[30]]),
    Case("Spectrogram 0=8 1=2 5=0 8=0", [[30]]),
    Case("InverseSpectrogram 0=8 1=1", [[5, 6, 2]]),
    Case("InverseSpectrogram 0=8 5=0", [[8, 6, 2]]),
    Case("DeformableConv2D 0=3 1=2 5=1 6=48", [[4, 6, 7], [8, 5, 6], [4, 5, 6]]),
    Case("Fold 1=2 20=5 21=4", [[12, 12]]),
    Case("GridSample", [[4, 6, 7], [3, 5, 2]]),
    Case("GridSample 0=2 1=2 2=1", [[4, 6, 7], [3, 5, 2]]),
    Case("GridSample 3=1", [[4, 6, 7, 2], [3, 4, 5, 6]]),
    Case("ROIAlign 0=2 1=3", [[4, 6, 7], [4]]),
    Case("ROIPooling 0=2 1=3", [[4, 6, 7], [4]]),
    Case("PSROIPooling 0=2 1=3 3=2", [[12, 6, 7], [4]]),
    Case("DetectionOutput 0=3", [[40], [30], [2, 40]]),
    Case("Proposal 5=-99999", [[18, 4, 5], [36, 4, 5], [3]], 2),
    Case("YoloDetectionOutput 0=2 1=1 4=1.0,1.0", [[7, 4, 4]]),
    Case("Yolov3DetectionOutput 0=2 1=1 4=1.0,1.0 5=0.0, 6=8.0,", [[7, 4, 4]]),
    Case("Dequantize 0=4 1=4", [[4, 6, 7]]),
    Case("Requantize 0=4 1=1 2=1", [[4, 6, 7]]),
]

REFUSED = [
    Case("Tile 0=-1 1=2", [[4, 6]]),
    Case("Pooling1D 7=1 8=-233", [[4, 6]]),
    Case("Interp 0=1 1=0.5", [[4]]),
    Case("Reshape 0=5 1=2 12=0", [[4, 6, 7]]),
    Case("ShuffleChannel 0=3", [[4, 6, 7]]),
    Case("Softmax 0=1", [[4, 6]]),
    Case("Reduction 1=0 3=1,", [[4, 6]]),
    Case("Interp 0=7", [[4, 6, 7]]),
    Case("Interp 0=1 1=0.1 2=0.1", [[4, 6, 7]]),
    Case("ConvolutionDepthWise 0=3 1=1 6=6 7=2", [[4, 6, 7]]),
    Case("Pooling 1=8 2=2 5=1", [[4, 6, 7]]),
    Case("Pooling1D 1=8", [[4, 7]]),
    Case("Reorg 0=7", [[4, 6, 7]]),
    Case("PixelShuffle 0=3", [[4, 6, 7]]),
    Case("Crop 9=2, 10=2, 11=1,", [[4, 6, 7]]),
    Case("Einsum 0=97,45,62,97", [[4]]),
    Case("YoloDetectionOutput 0=3 1=1 4=1.0,1.0", [[7, 4, 4]]),
]
