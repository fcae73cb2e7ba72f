"""Memory layouts, written with a letter per axis. A small letter is the inner block of the axis with its capital."""

from collections.abc import Callable, Sequence

from graphconv.convert import Emitter, ShapeError, Value, number, product
from graphconv_megengine.ops.support import choose

_DATA_AXES = ("N", "Cc", "D", "H", "W")
_FILTER_AXES = ("GgOo", "Ii", "D", "H", "W")

_DATA = {
    **{name: (name, 1) for name in ("NCHW", "NHWC", "NCDHW", "NDHWC")},
    **{f"NCHW{block}": ("NCHWc", block) for block in (4, 8, 32, 64)},
    "NCHW44": ("NCHWc", 4),
    "NCHW44_DOT": ("NCHWc", 4),
    "NCHW88": ("NCHWc", 8),
    "CHWN4": ("CHWNc", 4),
    "NHWCD4": ("NHCWc", 4),
    "NHWCD4I": ("NHCWc", 4),
}
# By format: the layouts of a dense filter and those of a grouped one, told apart by their rank.
_FILTERS = {
    "NCHW": (["OIHW"], ["GOIHW"]),
    "NHWC": (["OHWI"], ["GOHWI"]),
    "NCDHW": (["OIDHW"], ["GOIDHW"]),
    "NDHWC": (["ODHWI"], ["GODHWI"]),
    **{f"NCHW{block}": (["OIHWi"], ["GOIHWi"]) for block in (4, 8, 32, 64)},
    **{name: (["OIHWio", "OHWIo"], ["GOIHWio", "GOIHWg"]) for name in ("NCHW44", "NCHW88")},
    "NCHW44_DOT": (["OIHWoi", "OHWIo"], ["GOIHWoi", "GOIHWg"]),
    "CHWN4": (["IHWOi"], ["GIHWOi"]),
    "NHWCD4": (["OHWIo", "OHWIoi"], ["GOHWIo", "GOHWIoi", "GOHWg"]),
}


def input_and_output_formats(format: str) -> tuple[str, str]:
    """An operator may convert as it computes: NCHW4_NCHW32 reads NCHW4 and writes NCHW32."""
    if format in _DATA:
        return format, format
    source, _, target = str(format).removesuffix("_IC_SMALL").partition("_")
    return source, target


def to_plain(emit: Emitter, x: Value, format: str) -> Value:
    """`x` with its channels whole and second. The first layer of a packed net reads a plain input."""
    layout, block = choose(_DATA, format)
    return x if block > 1 and x.rank == 4 else _gather(emit, x, layout, _DATA_AXES)


def from_plain(emit: Emitter, x: Value, format: str) -> Value:
    layout, block = choose(_DATA, format)
    if block > 1:
        x = emit.unflatten(x, 1, [x.dims[1] // block, block])
    plain = [letter for letter in "".join(_DATA_AXES) if letter in layout]
    if len(plain) != x.rank:
        raise ShapeError(f"a tensor of rank {x.rank} does not fit the format {format}")
    return emit.transpose(x, [plain.index(letter) for letter in layout])


def in_plain(emit: Emitter, x: Value, format: str, compute: Callable[[Value], Value]) -> Value:
    """Apply a channels-first computation to data of any format."""
    return from_plain(emit, compute(to_plain(emit, x, format)), format)


def plain_filter(emit: Emitter, weight: Value, format: str, sparse: str) -> tuple[Value, int]:
    """The filter as [out, in / groups, *kernel], and the number of groups."""
    dense, grouped = choose(_FILTERS, format)
    layouts = choose({"DENSE": dense, "GROUP": grouped}, sparse)
    layout = next((each for each in layouts if len(each) == weight.rank), "")
    groups = product(dim for dim, letter in zip(weight.dims, layout, strict=False) if letter in "Gg")
    plain = _gather(emit, weight, layout, _FILTER_AXES)
    return plain if "I" in layout else emit.unsqueeze(plain, [1]), number(groups)


def _gather(emit: Emitter, x: Value, layout: str, axes: Sequence[str]) -> Value:
    if len(layout) != x.rank:
        raise ShapeError(f"a tensor of rank {x.rank} does not fit the operator's format")
    parts = [[layout.index(letter) for letter in axis if letter in layout] for axis in axes]
    shape = [product(x.dims[at] for at in part) for part in parts if part]
    return emit.reshape(emit.transpose(x, [at for part in parts for at in part]), shape)
