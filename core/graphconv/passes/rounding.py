"""Sees a quantised net as the float net that it was made from. This is not exact: it removes the rounding."""

from dataclasses import replace
from typing import NamedTuple

from graphconv.ir import Node, Program, Step, Value
from graphconv.passes.constants import is_constant
from graphconv.passes.engine import Replacement, Rewriter, joined, rewrite, rewrites
from graphconv.passes.matching import both_orders
from graphconv.passes.plain_quantisation import is_stored_scale, scaled_product, stored_bytes
from graphconv.passes.ranges import type_range
from graphconv.passes.rules import cleanup, quantisation


class Rounding(NamedTuple):
    """A place where a quantised net rounds an activation."""

    nodes: tuple[Node, ...]
    """Those that quantise and dequantise it."""
    source_nodes: tuple[Node, ...]
    """Those of the step that makes it."""
    low: float | None
    high: float | None
    """The range that it is clipped to, which can stand in for a ReLU. None where the data or the channel decides."""


def without_rounding(program: Program) -> tuple[Program, list[Rounding]]:
    """`program` without the `quantize` and `dequantize` of its activations. Weights keep their `dequantize`.

    Where it can, the step before a rounding gives the Value that came after it, so that a native run's array for
    that Value shows the rounded numbers.
    """
    roundings: dict[Value, Rounding] = {}
    rounded: dict[Value, Value] = {}

    @rewrites("dequantize", exact=False)
    def drop_round_trip(rw: Rewriter, step: Step, x: Value, scale: Value, zero: Value | None = None) -> Replacement:
        quantize = rw.made_by(x, "quantize")
        if quantize is None or is_constant(quantize.reads[0]):
            return None
        source, own_scale, own_zero = (*quantize.inputs, None)[:3]
        if source is None or source.type != step.outputs[0].type:
            return None
        if not quantisation.is_same_setting(scale, own_scale) or not quantisation.is_same_setting(zero, own_zero):
            return None
        maker = rw.producer(source)
        nodes = joined(roundings[x].nodes if x in roundings else quantize.nodes, step.nodes)
        roundings[x] = Rounding(nodes, maker.nodes if maker else (), *_range(x, scale, zero))
        if maker and step.outputs[0].producer and rw.is_private(source):
            rounded.setdefault(source, step.outputs[0])
        return source

    @rewrites("mul", exact=False)
    def scaled_product_as_float(rw: Rewriter, step: Step, *_: Value) -> Replacement:
        found = scaled_product(rw, step)
        if found is None:
            return None
        if found.rounding:
            roundings[found.x] = Rounding(found.rounding.nodes, (), None, None)
        with rw.standing_for():
            x = rw.reshape(found.x, found.product.reads[0].dims)
            weight = rw("dequantize", found.weight, found.scale)
        rw.absorb(found.product)
        return rw("matmul", x, weight)

    passes = [
        scaled_product_as_float,
        _scaled_bytes_as_dequantize,
        cleanup.drop_no_op,
        drop_round_trip,
        quantisation.dequantize_first,
        _dequantize_before_mixing,
        quantisation.integer_layer_as_float,
    ]
    return _renamed(rewrite(program, [passes]).program, rounded), list(roundings.values())


@rewrites("dequantize", exact=False)
def _dequantize_before_mixing(rw: Rewriter, step: Step, x: Value, *settings: Value) -> Replacement:
    """A resize of integers rounds its result, where one of floats does not."""
    resize = rw.made_by(x, "resize")
    if resize is None or any(each.size != 1 for each in settings):
        return None
    floats = rw("dequantize", resize.reads[0], *settings)
    with rw.standing_for(resize):
        return rw.again(resize, floats)


@rewrites("mul")
def _scaled_bytes_as_dequantize(rw: Rewriter, step: Step, *_: Value) -> Replacement:
    """A weight of bytes that is cast and multiplied by a scale."""
    for converted, scale in both_orders(step):
        if (weight := stored_bytes(rw, converted)) and is_stored_scale(rw, scale):
            return rw("dequantize", weight, scale)
    return None


def _range(integers: Value, scale: Value, zero: Value | None) -> tuple[float | None, float | None]:
    step, offset = quantisation.setting_number(scale), quantisation.setting_number(zero)
    if step is None or offset is None:
        return None, None
    lowest, highest = type_range(integers.dtype)
    return (lowest - offset) * step, (highest - offset) * step


def _renamed(program: Program, names: dict[Value, Value]) -> Program:
    steps = [
        replace(
            step,
            inputs=tuple(value and names.get(value, value) for value in step.inputs),
            outputs=tuple(names.get(value, value) for value in step.outputs),
            regions=tuple(_renamed(region, names) for region in step.regions),
        )
        for step in program.steps
    ]
    return Program(program.inputs, steps, tuple(names.get(value, value) for value in program.outputs))
