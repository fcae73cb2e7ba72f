"""Which passes run for `compare` and for `export`, and in what order.

A pipeline is a list of stages, and a stage is one walk over the program. Within a stage, the first pass that answers
for a step wins. A pass and its reverse, such as `bias_into_layer` and `split_bias`, never share a stage.
"""

from collections.abc import Collection, Mapping, Sequence

from graphconv.ir import Array, Program, Value, all_steps
from graphconv.passes.engine import Pass, Stage, rewrite
from graphconv.passes.results import Rewritten
from graphconv.passes.rolling import with_rolled_cells
from graphconv.passes.rules import (
    activations,
    arithmetic,
    attention,
    cleanup,
    layers,
    loops,
    norms,
    quantisation,
    quantisers,
    rearranging,
    sequences,
    softmax,
    spelling,
    tidying,
    windows,
)
from graphconv.passes.trainable import with_trainable_weights

_CLEAN = (
    cleanup.drop_no_op,
    rearranging.merge_views,
    cleanup.drop_neutral_operand,
    quantisation.rearrange_before_dequantize,
    cleanup.fold_constants,
    cleanup.drop_empty_parts,
    cleanup.choose_known_side,
    cleanup.inline_known_branch,
    cleanup.merge_casts,
    cleanup.drop_index_cast,
    cleanup.drop_index_wrap,
    cleanup.drop_double_negation,
    cleanup.drop_expand,
    cleanup.tile_as_expand,
    cleanup.index_as_gather,
    cleanup.lookup_as_reshape,
    cleanup.gather_as_slice,
    cleanup.decide_sign_test,
    cleanup.shorten_top_k,
    cleanup.drop_zero_state,
    norms.drop_neutral_affine,
    arithmetic.bound_as_clip,
    arithmetic.merge_clips,
    arithmetic.drop_type_limits,
    arithmetic.prelu_as_leaky_relu,
    arithmetic.sum_as_mean,
    arithmetic.merge_reductions,
)

_RECOGNISE = (
    activations.name_activation,
    activations.name_gated_silu,
    activations.name_prelu,
    arithmetic.name_floor_div,
    arithmetic.name_any,
    arithmetic.name_all,
    arithmetic.clipped_line_as_hardsigmoid,
    arithmetic.scaled_clip_as_hardsigmoid,
    norms.centre_before_scaling,
    norms.name_norm,
    norms.divide_by_length,
    norms.drop_root_guard,
    norms.drop_mean_correction,
    tidying.name_batch_norm,
    softmax.name_softmax,
    softmax.name_logsumexp,
    softmax.name_log_softmax,
    softmax.exp_of_log_softmax,
    attention.fill_as_added_mask,
    windows.pad_into_window,
    quantisers.name_quantize,
    quantisers.rounding_into_quantize,
    quantisers.name_dequantize,
    quantisers.clip_into_quantize,
)

_LAYERS = (
    layers.matmul_as_linear,
    rearranging.sink_row_merge,
    rearranging.drop_reshapes_around,
    layers.bias_into_layer,
    layers.bias_across_sum,
)

_PACKED = (
    sequences.packed_as_masked,
    sequences.concat_before_pack,
    sequences.drop_packing,
    sequences.drop_sorting,
    sequences.reduce_before_sort,
)

_CANONICAL: tuple[Stage, ...] = (
    (
        *_CLEAN,
        *_PACKED,
        cleanup.drop_idle_dropout,
        rearranging.sink_transpose,
        rearranging.sink_channel_blocks,
        *_RECOGNISE,
        spelling.einsum_as_matmul,
        spelling.vector_as_matrix,
        layers.left_matmul_as_linear,
        *_LAYERS,
        layers.unpack_projection,
        layers.drop_zero_channels,
        quantisation.dequantize_first,
    ),
    with_rolled_cells,
    (
        *_CLEAN,
        sequences.join_time_steps,
        sequences.zeros_into_recurrent,
        arithmetic.drop_idle_clip,
        arithmetic.relu_as_clip,
        arithmetic.spell_as_power,
        arithmetic.merge_scales,
        arithmetic.scale_after_product,
        attention.spell_attention,
        attention.drop_idle_nan_guard,
        attention.merge_masks,
        layers.merge_recurrent_biases,
        sequences.lengths_as_mask,
        spelling.computed_linear_as_matmul,
        spelling.split_bias,
        spelling.split_affine,
        spelling.split_group_norm,
        spelling.split_training_batch_norm,
        spelling.split_reduction,
        windows.global_pool_as_reduction,
        windows.adaptive_pool_as_window,
        windows.drop_window_slack,
        windows.conv_as_linear,
        windows.drop_unit_axes,
        windows.plain_nearest,
    ),
)

_READABLE = (
    (*_CLEAN, *_PACKED, arithmetic.name_relu, rearranging.sink_transpose, rearranging.sink_channel_blocks),
    (
        *_CLEAN,
        arithmetic.name_relu,
        tidying.einsum_as_layer,
        tidying.pad_after_transpose,
        tidying.concat_after_transpose,
        tidying.stack_as_concat,
        tidying.join_directions_first,
        *_RECOGNISE,
        *_LAYERS,
    ),
    (
        *_CLEAN,
        tidying.bias_before_heads,
        tidying.transpose_after_linear,
        tidying.transpose_before_linear,
        tidying.split_before_heads,
        rearranging.order_into_weight,
        arithmetic.reshape_into_reduction,
        norms.name_group_norm,
        norms.affine_into_norm,
        attention.name_attention,
        attention.simplify_mask,
    ),
)

UNGUARDED = (
    activations.name_overflowing_activation,
    softmax.name_overflowing_softmax,
    softmax.log_of_softmax,
    attention.finite_fill_as_added_mask,
    attention.drop_nan_guard,
)
"""Inexact passes for spellings that differ only where a float overflows or a row of scores is masked whole."""

FROM_ZERO = (cleanup.drop_negative_classes,)
"""An inexact pass for spellings that differ only where a class is negative."""

FOLDING = (layers.fold_batch_norm,)
"""An exact pass that `canonical` leaves out, so that a difference in a batch norm can be named as such."""

PATCHES = (windows.patches_as_linear,)
"""An exact pass that `canonical` leaves out, so that a difference in a convolution's stride can be named as such."""

UNROLLING = (loops.unroll_loop,)
"""An exact pass that `canonical` leaves out, since two loops are best compared by their bodies."""

IN_FLOATS = (quantisation.dequantize_first,)
"""An exact pass that `readable` leaves out, since a runtime of quantised nets pools and moves integers faster."""


def canonical(
    program: Program,
    fixed: Mapping[Value, Array] | None = None,
    *,
    also: Sequence[Pass] = (),
    skip: Collection[str] = (),
) -> Rewritten:
    """The spelling that faithful ports of a net share, in small steps, so that a difference has one place.

    `fixed` turns values into constants. `also` adds passes to each stage, and `skip` leaves passes out by name.
    """
    return rewrite(program, _chosen((*_first_stage(program), *_CANONICAL), also, skip), fixed)


def readable(program: Program, *, also: Sequence[Pass] = (), skip: Collection[str] = ()) -> Rewritten:
    """The spelling that a person would write: whole layers, few rearrangements, and weights that still train."""
    result = rewrite(program, _chosen((*_first_stage(program), *_READABLE), also, skip), keep_scopes=True)
    result.program = with_trainable_weights(result.program)
    return result


def _first_stage(program: Program) -> list[Sequence[Pass]]:
    """An integer layer is recognised before its weights are folded. Only a net that quantises pays for that walk."""
    is_quantised = any(step.kind == "quantize" for step in all_steps(program))
    return [(cleanup.drop_no_op, quantisation.integer_layer_as_float)] if is_quantised else []


def _chosen(stages: Sequence[Stage], also: Sequence[Pass], skip: Collection[str]) -> list[Stage]:
    walks = [stage for stage in (*stages, also) if not callable(stage)]
    if unknown := set(skip) - {each.name for walk in walks for each in walk}:
        raise ValueError(f"there is no pass called {', '.join(sorted(unknown))} to skip")
    return [stage if callable(stage) else [x for x in (*stage, *also) if x.name not in skip] for stage in stages]
