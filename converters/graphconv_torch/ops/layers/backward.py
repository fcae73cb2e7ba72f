"""What a training step holds besides its forward pass: the ops of autograd and of the optimisers.

A backward op returns only the gradients that its `output_mask` asks for.
"""

from collections.abc import Sequence
from typing import Any

from graphconv.convert import Dim, Emitter, Value, number, per_axis, product
from graphconv_torch.ops.layers.windows import convolution
from graphconv_torch.ops.table import OPS, counted, operands, per_operand, per_result, rule


@rule("convolution_backward")
def _convolution_backward(
    emit: Emitter,
    grad: Value,
    x: Value,
    weight: Value,
    *,
    stride: Any,
    padding: Any,
    dilation: Any,
    transposed: bool,
    groups: int,
    output_mask: Sequence[bool],
    **_: Any,
) -> list[Value]:
    axes = weight.rank - 2
    stride, padding, dilation = (per_axis(each, axes) for each in (stride, padding, dilation))
    window = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups}
    gradients = []
    if output_mask[0] and transposed:
        gradients.append(convolution(emit, grad, weight=weight, **window))
    elif output_mask[0]:
        sizes = zip(x.dims[2:], weight.dims[2:], stride, padding, dilation, strict=True)
        left_over = [number((size + 2 * p - d * (k - 1) - 1) % s) for size, k, s, p, d in sizes]
        gradients.append(convolution(emit, grad, weight=weight, transposed=True, output_padding=left_over, **window))
    if output_mask[1]:
        wide, narrow = (grad, x) if transposed else (x, grad)
        windows = emit("unfold", wide, kernel=weight.dims[2:], strides=stride, pads=padding, dilations=dilation)
        batch, positions = x.dims[0], product(narrow.dims[2:])
        windows = emit.reshape(windows, (batch, groups, product(weight.dims[1:]), positions))
        narrow = emit.reshape(narrow, (batch, groups, weight.dims[0] // groups, positions))
        gradients.append(emit.reshape(emit("einsum", narrow, windows, equation="bgop,bgip->goi"), weight.dims))
    if output_mask[2]:
        gradients.append(emit("reduce", grad, mode="sum", axes=[0, *range(2, grad.rank)]))
    return gradients


def _attention_macs(_out: Value, grad: Value, query: Value, key: Value, value: Value, *_: Value) -> Dim:
    """Twice those of the forward pass. A kernel that computes the scores again does more."""
    return 2 * product(grad.dims[:-1]) * key.dims[-2] * (query.dims[-1] + value.dims[-1])


counted(
    "_scaled_dot_product_flash_attention_for_cpu_backward _scaled_dot_product_flash_attention_backward "
    "_scaled_dot_product_efficient_attention_backward _scaled_dot_product_cudnn_attention_backward",
    macs=_attention_macs,
)
counted("mkldnn_rnn_layer_backward", macs=lambda _out, x, w, r, *_: 2 * product(x.dims[:-1]) * (w.size + r.size))
OPS.add(
    {
        "threshold_backward": lambda emit, grad, x, threshold: emit("where", emit("less_equal", x, threshold), 0, grad),
        "tanh_backward": lambda emit, grad, y: emit("mul", grad, emit("sub", 1, emit("mul", y, y))),
        "sigmoid_backward": lambda emit, grad, y: emit("mul", grad, emit("mul", y, emit("sub", 1, y))),
    }
)
counted(
    "gelu_backward silu_backward mish_backward elu_backward leaky_relu_backward hardtanh_backward hardswish_backward "
    "hardsigmoid_backward softplus_backward native_dropout_backward mse_loss_backward",
    per_result(2),
)
counted("_softmax_backward_data _log_softmax_backward_data", per_result(4))
counted(
    "native_batch_norm_backward cudnn_batch_norm_backward native_layer_norm_backward native_group_norm_backward",
    per_operand(8),
)
counted(
    "embedding_dense_backward embedding_backward nll_loss_backward nll_loss2d_backward _embedding_bag_backward "
    "max_pool2d_with_indices_backward max_pool3d_with_indices_backward adaptive_max_pool2d_backward "
    "upsample_nearest1d_backward upsample_nearest2d_backward upsample_nearest3d_backward",
    per_operand(1),
)
counted(
    "avg_pool2d_backward avg_pool3d_backward _adaptive_avg_pool2d_backward _adaptive_avg_pool3d_backward", per_result(1)
)
counted("upsample_linear1d_backward upsample_bilinear2d_backward upsample_bicubic2d_backward", per_operand(8))
counted("grid_sampler_2d_backward", per_operand(16))
counted("slice_backward select_backward unfold_backward reflection_pad2d_backward replication_pad2d_backward")


@rule("_foreach _fused_adam _fused_adamw _fused_sgd _fused_adagrad", runs=False)
def _for_each(emit: Emitter, *, results: Any, **args: Any) -> Sequence[Value]:
    """An optimiser's op on lists of tensors. It costs one flop per element of each list after the first."""
    lists = [each for each in args.values() if isinstance(each, list) and each and isinstance(each[0], Value)]
    flops = sum(x.size for each in lists[1:] or lists for x in each)
    return emit.opaque("foreach", list(operands(args.values())), results, flops=flops)
