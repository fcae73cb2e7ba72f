"""The rewrite rules that bring a net to its canonical form, and the order in which they run."""

from collections.abc import Mapping

from graphconv.compare.form import Form, Rule, rewrite
from graphconv.compare.lowering import lower
from graphconv.compare.rules import activations, layers, masks, norms, scalars, sums, windows
from graphconv.ir import Array, Graph, Node

_POOLS = ("max_pool", "avg_pool", "sum_pool")

PASSES: tuple[dict[str, tuple[Rule, ...]], ...] = (
    # Recognise what was spelled out, while its parts are still apart.
    {
        "rescale": (scalars.merge, scalars.into_product, scalars.sum_to_mean, activations.scaled_clip),
        "matmul": (scalars.out_of_factors,),
        "pow": (scalars.merge_powers,),
        "clip": (activations.merge_clips, activations.clipped_line),
        "leaky_relu": (activations.flat_leak,),
        "mul": (scalars.square, activations.spelled_out, norms.standardisation),
        "div": (activations.spelled_out, norms.standardisation, norms.softmax),
        "where": (activations.spelled_out, masks.nan_guard),
        "add": (activations.spelled_out, activations.learned_slope),
        **dict.fromkeys(("sub", "max"), (activations.spelled_out,)),
        "reduce": (norms.merge_reductions,),
        "affine": (layers.drop_neutral,),
        "recurrent": (layers.one_recurrent_bias,),
        "conv": (windows.take_up_padding, windows.simplify),
        **dict.fromkeys(_POOLS, (windows.take_up_padding, windows.simplify)),
        "conv_transpose": (windows.simplify,),
        "resize": (windows.nearest_sources,),
    },
    {
        "softmax": (masks.additive,),
        "log": (norms.log_softmax,),
        "add": (sums.flatten,),
        "affine": (sums.shift_after_sum,),
        "rescale": (layers.single_bias,),
        "conv": (windows.pointwise_to_linear,),
    },
    # Let each layer take up its bias and its batch normalisation, then part the layers that were packed.
    {"affine": (layers.take_up,), "slice": (layers.unpack,), "add": (activations.learned_slope,)},
)


def canonical(graph: Graph, fixed: Mapping[Node, Array] | None = None) -> Form:
    form = lower(graph, fixed or {})
    for rules in PASSES:
        form = rewrite(form, rules)
    return form
