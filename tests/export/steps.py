"""One or more small steps of every kind, to hold each writer against its real runtime.

The expected values come from the kinds' NumPy rules, which share no code with the writers and which the converters'
tests hold against the native frameworks.
"""

import itertools

import numpy as np

from graphconv.ir import UNKNOWN, Program, Value
from graphconv.ops import KINDS, Emitter, Trait, literal
from tests.export.programs import Case, Input, N, flags, ints, statistics, weight, x

CASES = []


def case(kind, *operands, **attrs):
    CASES.append(Case(kind, operands, attrs))


def built(kind, *operands):
    """A case of several steps: the function takes an Emitter and the operands, and gives the outputs."""
    return lambda build: CASES.append(Case(kind, operands, {"as": build.__name__}, build))


def f32(*numbers):
    return np.array(numbers if len(numbers) > 1 else numbers[0], np.float32)


def _elementwise():
    domains = dict.fromkeys(("sqrt", "rsqrt", "log", "log1p", "asin", "acos", "atanh", "erfinv"), (0.1, 0.9))
    domains["acosh"] = (1, 3)
    special = {"cast", "dropout", "quantize", "dequantize", "where", "complex", "real", "imag", "conj"}
    for name, kind in KINDS.items():
        if Trait.ELEMENTWISE not in kind.traits or name in special:
            continue
        low, high = domains.get(name, (-4, 4))
        if name.startswith(("bitwise", "shift")):
            case(name, *[ints(N, 3, low=0, high=6, dtype="int32")] * len(kind.inputs))
        elif name in ("not", "and", "or", "xor"):
            case(name, *[flags(N, 3)] * len(kind.inputs))
        elif len(kind.inputs) == 1:
            case(name, x(N, 3, low=low, high=high))
        else:
            first = x(N, 3, low=0.1) if name == "pow" else x(N, 3)
            case(name, first, x(3))
            case(name, first, 0.7)
            case(name, 0.7, x(N, 3))
    for name in ("floor_div", "trunc_div", "mod", "fmod", "div", "max", "less_equal"):
        case(name, ints(N, 4), np.array([3, -3, 2, -7]))
    for name in ("add", "mul", "min", "equal", "relu", "abs"):
        case(name, *[ints(N, 3, dtype="int8")] * len(KINDS[name].inputs))
    case("add", ints(N, 3), x(3))
    case("mul", x(N, 3), flags(3))
    case("mul", x(N, 3), N)
    case("and", x(N, 3), ints(3, low=0, high=2))
    case("bitwise_or", flags(N), flags(N))
    case("bitwise_not", flags(N))
    case("shift_right", ints(N, 3), 1)
    case("where", flags(N, 3), x(N, 3), -np.inf)
    case("where", flags(N, 3), flags(N, 3), flags(3))
    case("where", flags(N, 3), np.array(1, np.int32), np.array(2, np.int32))
    for dtype in ("int32", "bool", "float16", "float64"):
        case("cast", x(N, 3), to=dtype)
    case("dropout", x(N, 3), ratio=0.0)
    for bounds in ((0, 6), (None, 1), (-1.5, None), (-1, 1)):
        case("clip", x(N, 3, low=-8, high=8), min=bounds[0], max=bounds[1])
    case("clip", ints(N, 3), min=-2, max=3)
    case("gelu", x(N, 3), approximate="tanh")
    case("softplus", x(N, 3), beta=2.0)
    case("selu", x(N, 3), alpha=1.5, gamma=2.0)
    case("elu", x(N, 3), alpha=0.5)
    case("hardsigmoid", x(N, 3, low=-4, high=4), alpha=1 / 6, beta=0.5)
    case("threshold", x(N, 3), threshold=0.5, value=-1.0)
    case("shrink", x(N, 3), lambd=0.5, bias=0.5)
    case("shrink", x(N, 3), lambd=0.5, bias=0.2)
    case("prelu", x(N, 3, 2, 2), weight(3, 1, 1))
    case("prelu", x(N, 2, 3), weight(3))
    for rounding in ("even", "away"):
        case("quantize", x(N, 3), f32(0.01), np.array(3, np.int8), to="int8", rounding=rounding)
        case("quantize", ints(N, 3, dtype="float32"), f32(0.1, 0.2, 0.3), to="uint8", rounding=rounding)
    case("quantize", x(N, 3), f32(0.001), to="int32")
    case("dequantize", ints(N, 3, dtype="int8"), f32(0.1, 0.2, 0.3), np.array(2, np.int8))
    case("dequantize", ints(N, 3, dtype="int32"), f32(0.1))
    case("dequantize", ints(2, 3, dtype="int8"), np.arange(6, dtype=np.float32).reshape(2, 3))

    @built("quantize", ints(N, 3))
    def halves(emit, whole):
        numbers = emit.cast(whole, "float32")
        return [emit("quantize", numbers, 2.0, to="int8", rounding=rounding) for rounding in ("even", "away")]


def _complex_numbers():
    def on_complex(kind, count=1, **attrs):
        """The step between real inputs and outputs, since ONNX has no others."""

        def build(emit, *parts):
            numbers = [emit("complex", *parts[2 * place : 2 * place + 2]) for place in range(count)]
            result = emit(kind, *numbers, **attrs)
            return [emit("real", result), emit("imag", result)] if "complex" in result.dtype else [result]

        CASES.append(Case(kind, (x(N, 6), x(6)) * count, attrs, build))

    for name in ("real", "imag", "conj", "abs", "exp"):
        on_complex(name)
    for name in ("add", "sub", "mul", "div"):
        on_complex(name, 2)
    on_complex("transpose", perm=(1, 0))
    on_complex("fft", length=6, axis=1, inverse=True, norm="ortho")
    on_complex("fft", length=N, axis=0, norm="forward")
    for length in (9, 10):
        on_complex("fft", length=length, inverse=True, onesided=True)

    @built("complex", x(N, 3), x(3))
    def as_parts(emit, real, imag):
        return [emit("imag", emit("complex", real, imag))]

    @built("fft", x(N, 6))
    def magnitudes(emit, signal):
        return [emit("abs", emit("fft", signal, length=8, onesided=True))]


def _products():
    case("matmul", x(N, 2, 3), x(3, 4))
    case("matmul", x(3), weight(2, 3, 4))
    case("linear", x(N, 3), weight(4, 3), weight(4))
    case("linear", x(N, 2, 3), weight(4, 3))
    case("linear", x(N, 2, 3), x(4, 3), x(4))
    case("einsum", x(N, 2, 3), x(3, 4), equation="...j,jk->...k")
    case("inverse", x(N, 1, 1, low=1))
    heads = x(2, 4, N, 3)
    case("attention", heads, heads, heads)
    case("attention", heads, heads, heads, causal=True, scale=0.3)
    case("attention", heads, x(2, 2, 6, 3), x(2, 2, 6, 5), x(N, 6))
    case("attention", heads, x(2, 1, 2, 3), x(2, 1, 2, 3), flags(N, 2))
    case("attention", heads, heads, heads, flags(N, N), causal=True)
    case("attention", x(N, 3), x(4, 3), x(4, 2), causal=True)


def _windows():
    case("conv", x(N, 2, 5, 6), weight(3, 2, 2, 3), pads=((0, 1), (1, 1)))
    image = x(2, 4, N, 7)
    case("conv", image, weight(6, 2, 3, 2), weight(6), groups=2, strides=(2, 1), pads=(1, 0), dilations=(1, 2))
    case("conv", image, weight(3, 4, 3, 3), strides=2, pads="same_upper")
    case("conv", image, weight(3, 4, 2, 2), pads="same_upper")
    case("conv", x(N, 2, 9), x(3, 2, 3), pads=((2, 0),))
    case("conv", x(N, 2, 4, 4, 4), weight(3, 2, 2, 2, 2))
    case("conv_transpose", image, weight(4, 3, 3, 3), weight(6), groups=2, strides=2, pads=1, output_padding=1)
    case("conv_transpose", image, weight(4, 3, 3, 3), weight(3), strides=2, pads=((0, 1), (1, 0)))
    case("conv_transpose", x(N, 4, 5), weight(4, 3, 2), weight(3), strides=1, pads=((-1, 0),), output_padding=2)
    case("unfold", image, kernel=(2, 3), strides=(1, 2), pads=1)
    case("unfold", x(N, 2, 7), kernel=(2,), dilations=2, pads=((1, 0),))
    for name in ("max_pool", "avg_pool", "sum_pool"):
        case(name, image, kernel=2, strides=2)
        case(name, image, kernel=3, strides=2, pads=1)
        case(name, image, kernel=3, strides=2, ceil_mode=True)
        case(name, x(N, 2, 6, 7), kernel=3, strides=2, pads=((0, 1), (2, 0)))
        case(name, x(N, 2, 9), kernel=2, dilations=2, strides=3, pads=1, ceil_mode=True)
    case("max_pool", ints(N, 2, 4, 4, dtype="int8"), kernel=2, pads=((0, 1), (0, 1)))
    case("max_pool_indices", image, kernel=3, strides=2, pads=1)
    case("max_pool_indices", x(N, 2, 9), kernel=2, dilations=2, strides=3, ceil_mode=True)
    case("avg_pool", x(N, 1, 1, 2, 2), kernel=(3, 1, 1), pads=((1, 1), (0, 0), (0, 0)), count_pad=True)
    case("avg_pool", image, kernel=3, strides=2, pads=1, count_pad=True)
    case("avg_pool", x(N, 2, 6, 6), kernel=3, strides=2, pads=1, count_pad=True, ceil_mode=True)
    for mode, sizes in itertools.product(("mean", "max"), ((1, 1), (2, 3), (3, 4))):
        case("adaptive_pool", x(N, 2, 4, 6), mode=mode, sizes=sizes)
    rois = np.array([[0, 0, 0, 3, 4], [1, 1, 2, 6, 5]], np.float32)
    case("roi_pool", x(2, 3, 8, 8), rois, sizes=(2, 2))
    case("nms", x(2, N, 4, low=0), threshold=0.1)


def _normalisations():
    image = x(N, 4, 3, 2)
    case("batch_norm", image, weight(4), weight(4), *statistics(4), epsilon=1e-3)
    case("batch_norm", x(N, 4), None, None, *statistics(4))
    case("batch_norm", x(N, 4, 3), None, weight(4), *statistics(4))
    case("batch_norm", image, weight(4), weight(4), *statistics(4), training=True)
    for name in ("layer_norm", "rms_norm"):
        case(name, image, weight(2), weight(2), axes=(3,), epsilon=1e-3)
        case(name, image, weight(3, 2), axes=(2, 3))
        case(name, x(N, 3, 8), axes=(2,))
        case(name, image, weight(4, 1, 1), weight(4, 1, 1), axes=(1,))
        case(name, image, weight(4, 1, 1), axes=(1, 2, 3))
    case("group_norm", image, weight(4), weight(4), groups=2)
    case("group_norm", image, groups=4)
    case("group_norm", image, weight(4), groups=4)
    for size in (3, 4):
        case("lrn", image, size=size, alpha=0.5)


def _resampling():
    coordinates = ("half_pixel", "pytorch_half_pixel", "half_pixel_symmetric", "align_corners", "asymmetric")
    for mode, where in itertools.product(("nearest", "linear", "cubic"), coordinates):
        case("resize", x(N, 2, 4, 5), sizes=(N, 2, 7, 3), mode=mode, coordinates=where)
    for rounding in ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil"):
        case("resize", x(1, 2, N, 4), sizes=(1, 2, 2 * N, 2), rounding=rounding)
    case("resize", x(1, 2, N, 4), sizes=(1, 2, 2 * N, 8), coordinates="asymmetric")
    case("resize", x(1, 2, N, 4), sizes=(1, 2, 2 * N, 8), coordinates="asymmetric", mode="linear")
    case("resize", x(N, 2, 5), sizes=(N, 2, 8), coordinates="tf_half_pixel_for_nn")
    case("resize", x(N, 2, 5, 5), sizes=(N, 2, 7, 7), scales=(1, 1, 1.5, 1.5), mode="linear")
    case("resize", x(N, 4, 5, 2), sizes=(N, 8, 10, 2), mode="linear")
    case("resize", x(N, 2, 4, 5), sizes=(N, 2, 8, 10), mode="cubic", cubic_a=-0.5)
    for mode, padding in (("linear", "zeros"), ("nearest", "border"), ("linear", "reflection"), ("cubic", "zeros")):
        case("grid_sample", x(N, 2, 4, 5), x(N, 3, 2, 2), mode=mode, padding=padding, align_corners=padding == "border")


def _recurrent():
    gates = {"lstm": 4, "gru": 3, "gru_reset_first": 3, "tanh": 1, "relu": 1}
    for cell, count in gates.items():
        weights = weight(4 * count, 3), weight(4 * count, 4)
        case("recurrent", x(N, 2, 3), *weights, cell=cell)
        state = (x(N, 4), x(N, 4)) if cell == "lstm" else (x(N, 4),)
        case("recurrent", x(3, N, 3), *weights, weight(4 * count), weight(4 * count), *state, cell=cell, reverse=True)
        with_mask = (*weights, weight(4 * count), None, *[*state, None][:2], None)
        case("recurrent", x(3, N, 3), *with_mask, ints(N, low=1, high=4), cell=cell, reverse=True)
        for repeats in (False, True):
            case("recurrent", x(3, N, 3), *with_mask, flags(3, N), cell=cell, reverse=repeats, repeats_output=repeats)
    case("recurrent", x(N, 2, 3), weight(16, 3), weight(16, 4), weight(16), None, x(2, 4), cell="lstm")
    case("recurrent", x(N, 2, 3), x(16, 3), x(16, 4), x(16), cell="lstm")
    case("recurrent", x(N, 2, 3), weight(16, 3), weight(16, 2), *[None] * 4, weight(2, 4), cell="lstm")


def _layout():
    cube = x(N, 4, 6)
    for shape in ((N, 24), (4 * N, 6), (N, 4, 2, 3), (N, 1, 4, 6), (N, 6, 4), (2, N, 12), (24 * N,), (1, N, 4, 6, 1)):
        case("reshape", cube, shape=shape)
    case("reshape", x(N, 1, N, 1), shape=(N, N))
    case("reshape", x(N, 2, N), shape=(2, N, N))
    case("reshape", x(1, 1), shape=())
    case("transpose", cube, perm=(0, 2, 1))
    case("transpose", cube, perm=(2, 0, 1))
    case("transpose", x(N, 2), perm=(1, 0))
    case("expand", x(N, 1), shape=(2, N, N))
    case("concat", cube, x(N, 1, 6), axis=1)
    case("concat", x(N), ints(2), axis=0)
    case("tile", x(N, 2), repeats=(2, N))
    for upper in (True, False):
        case("trilu", cube, upper=upper, k=1)
    for mode in ("constant", "reflect", "edge", "wrap", "symmetric"):
        case("pad", x(2, 2, N, 4), pads=((0, 0), (0, 0), (1, 2), (2, 0)), mode=mode, value=0.5)
        case("pad", x(N, 4), pads=((2, 1), (-1, 2)), mode=mode)
    case("pad", cube, pads=((0, -N % 3), (0, 0), (0, 0)))
    for start, stop, step in ((1, 3, 1), (None, -1, 2), (-2, None, 1), (None, None, -1), (-2, 0, -2), (1, N - 1, 1)):
        case("slice", cube, axis=0, start=start, stop=stop, step=step)
        case("set_slice", cube, x(6), axis=0, start=start, stop=stop, step=step)
    case("slice", cube, axis=2, start=0, stop=3)
    case("shape", cube)
    case("identity", cube)
    case("reshape_to", x(4, 6), np.array([-1, 3]), shape=(8, 3))
    case("range_by", ints(low=0, high=3), ints(low=6), np.array(2))
    case("slice_by", cube, ints(low=0, high=2), ints(low=-2, high=0), axis=2)

    @built("count_to", ints(1, low=2, high=5), x(1))
    def sized_by_data(emit, count, item):
        counted = emit("count_to", count, shape=(UNKNOWN,), dtype="int64")
        spread = emit("expand_to", item, count, shape=(UNKNOWN,))
        return counted, spread, emit("fill", shape=(counted.dims[0], 2), value=1.5, dtype="float32")

    case("expand_to", x(1, 3), np.array([2, 3]), shape=(2, 3))
    case("pad_by", x(2, 3), ints(2, 2, low=1, high=2), shape=(4, 5), value=1.0)
    case("resize_by", x(1, 1, 2, 2), np.array([1, 1, 4, 6]), shape=(1, 1, 4, 6), mode="linear")
    case("resize_by", x(1, 1, 2, 2), f32(1, 1, 2, 3), shape=(1, 1, 4, 6), coordinates="asymmetric")

    @built("fill", x(N, 2))
    def made_from_sizes(emit, sized):
        return [
            emit("fill", shape=(N, 2), value=0, dtype="float32"),
            emit("fill", shape=((N + 1) // 2,), value=N, dtype="int64"),
            emit("fill", shape=(N,), value=True, dtype="bool"),
        ]

    @built("range", x(N, 2))
    def counted_to_a_size(emit, sized):
        return [
            emit("range", start=0, stop=N, step=1, dtype="int64"),
            emit("range", start=N, stop=0, step=-2, dtype="float32"),
            emit("range", start=0.5, stop=2000, step=0.5, dtype="float32"),
        ]

    @built("random", x(N, 2))
    def draws_within_their_ranges(emit, sized):
        uniform = emit("random", shape=(N, 2), dtype="float32", parameters=(3.0, 4.0))
        normal = emit("random", shape=(3,), dtype="float32", distribution="normal", parameters=(7.5, 0.01))
        return emit("floor", uniform), emit("floor", normal)


def _indexing():
    case("index", x(2, 4, 5), np.array(1), None, ints(2, 3, low=0, high=5))
    cube, places = x(N, 4, 6), ints(3, 2, low=-4, high=4)
    case("gather", weight(9, 3), ints(N, 2, low=0, dtype="int32"))
    case("gather", cube, places, axis=1)
    case("gather", cube, np.array(-1), axis=2)
    case("gather", cube, Input((3,), "float32", 0, 4), axis=1)
    case("gather_elements", x(3, 4), places, axis=1)
    case("gather_nd", cube, places)
    case("gather_nd", x(3, 4, 5), ints(3, 2, 1, low=0, high=4), batch_dims=1)
    case("index", cube, None, places, ints(2, low=0, high=6))
    case("index", cube, places, None, ints(2, low=0, high=6))
    case("index", cube, None, places)
    distinct = np.array([3, 0, 2])
    for reduction in ("none", "add", "mul", "max", "min"):
        case("index_put", cube, x(6), None, distinct, reduction=reduction)
        case("scatter_elements", x(3, 4), distinct[:, None], x(3, 1), axis=1, reduction=reduction)
        case("scatter_nd", cube, np.array([[0, 1], [4, 3]]), x(2, 6), reduction=reduction)
    case("index_put", cube, x(3, 6), distinct, distinct, reduction="add")
    case("index_put", cube, f32(7), flags(N, 4))
    case("index_put", cube, x(6), flags(N, 4))
    case("scatter_elements", x(3, 4), distinct[:, None], f32(7), axis=1)
    case("one_hot", ints(N, 2, low=-1, high=5), depth=4, dtype="float32")
    case("nonzero", flags(N, 3))
    case("compress", cube, flags(N, 4))


def _reductions():
    cube = x(N, 4, 3)
    for mode in ("sum", "mean", "prod", "max", "min", "sum_square", "l1", "l2", "logsumexp", "var"):
        case("reduce", cube, mode=mode, axes=(0, 2))
        case("reduce", cube, mode=mode, axes=(1,), keepdims=True)
    case("reduce", cube, mode="sum")
    case("reduce", x(), mode="max")
    for mode in ("any", "all", "sum"):
        case("reduce", flags(N, 2), mode=mode, axes=(1,))
    case("reduce", ints(N, 3, dtype="int32"), mode="sum", axes=(1,))
    case("reduce", ints(N, 3, low=0), mode="mean", axes=(1,))
    for mode, last in itertools.product(("max", "min"), (False, True)):
        case("arg_reduce", ints(N, 6, low=0, high=3), mode=mode, axis=1, last=last, keepdims=last)
    for mode, exclusive, reverse in itertools.product(("sum", "prod"), (False, True), (False, True)):
        case("scan", cube, mode=mode, axis=0, exclusive=exclusive, reverse=reverse)
    case("top_k", cube, k=2, axis=1)
    case("top_k", ints(N, 3, low=0, high=3), k=N, axis=0, largest=False)
    case("top_k", ints(N, 9, low=0, high=3), k=4)
    for name, axis in itertools.product(("softmax", "log_softmax"), (1, 2)):
        case(name, cube, axis=axis)


def _control():
    @built("if", x(N, 3), weight(3, 3), flags())
    def branches(emit, data, matrix, choice):
        then, otherwise = Emitter(), Emitter()
        first = then("linear", data, matrix), data
        second = otherwise("neg", data), otherwise("exp", data)
        regions = [Program((), then.steps, first), Program((), otherwise.steps, second)]
        opposite = emit("not", choice)
        return [*emit.several("if", choice, regions=regions), *emit.several("if", opposite, regions=regions)]

    @built("loop", x(N, 3), x(3), x(3))
    def swaps_its_state_and_stops_early(emit, rows, a, b):
        body = Emitter()
        inputs = Value((), "int64"), Value((), "bool"), Value((3,), "float32"), Value((3,), "float32")
        total = body("add", inputs[2], body("gather", rows, inputs[0]))
        region = Program(inputs, body.steps, (body("less", inputs[0], 5), inputs[3], total, inputs[2]))
        return emit.several("loop", literal(N, "int64"), None, a, b, regions=[region])

    @built("loop", x(3, low=0.5))
    def runs_while(emit, first):
        body = Emitter()
        inputs = Value((), "int64"), Value((), "bool"), Value((3,), "float32")
        doubled = body("mul", inputs[2], 2)
        goes_on = body("less", body("reduce", doubled, mode="sum"), 50)
        return emit.several(
            "loop", None, literal(True), first, regions=[Program(inputs, body.steps, (goes_on, doubled))]
        )


for _add_cases in (
    _elementwise,
    _complex_numbers,
    _products,
    _windows,
    _normalisations,
    _resampling,
    _recurrent,
    _layout,
    _indexing,
    _reductions,
    _control,
):
    _add_cases()
