"""Calls of ATen ops. Each is text, so that it is its own test id, over tensors whose names say their shapes."""

import importlib
import re

from tests.support import require

torch = require("torch")


def tensor(name):
    """`x2_3` is normal noise of shape 2x3, `p` is in (0.1, 0.9), `b` is boolean and `i` counts from 0 to 2.

    A trailing letter makes another tensor of the same kind.
    """
    shape = [int(dim) for dim in re.findall(r"\d+", name)]
    generator = torch.Generator().manual_seed(sum(map(ord, name)))
    uniform = torch.rand(shape, generator=generator)
    kinds = {"p": uniform * 0.8 + 0.1, "b": uniform > 0.5, "i": (uniform * 3).long()}
    return kinds.get(name[0], torch.randn(shape, generator=generator) * 2)


importlib.import_module("torch.ao.quantization.fx._decomposed")  # which defines the ops of `quantized_decomposed`
_HELPERS = {
    "ops": torch.ops,
    "rnn": torch.nn.utils.rnn,
    "Q": torch.ops.quantized,
    "D": torch.ops.quantized_decomposed,
    "c": torch.complex,
    "q": lambda x: torch.quantize_per_tensor(x, 0.1, 64, torch.quint8),
    "w": lambda x: torch.quantize_per_tensor(x, 0.2, 0, torch.qint8),
    "table": lambda x, dtype: torch.quantize_per_channel(x, torch.ones(3) / 8, torch.zeros(3), 0, dtype),
}


def parse(text):
    """The function and its inputs."""
    arguments = list(dict.fromkeys(re.findall(r"\b[xpbi]\d[\d_]*[a-z]?\b", text)))
    scope = {"torch": torch, "F": torch.nn.functional, "aten": torch.ops.aten, "inf": float("inf"), **_HELPERS}
    return eval(f"lambda {', '.join(arguments)}: {text}", scope), [tensor(name) for name in arguments]


def _each(template, ops):
    return [template.format(op) for op in ops.split()]


def _lines(text):
    return [line.strip() for line in text.strip().splitlines()]


_CELLS = [
    ("lstm", "[x5_2, x5_2a], [x8_3, x8_2, x8, x8a]"),
    ("gru", "x5_2, [x6_3, x6_2, x6, x6a]"),
    ("rnn_tanh", "x5_2, [x2_3, x2_2, x2, x2a]"),
    ("rnn_relu", "x5_2, [x2_3, x2_2, x2, x2a]"),
]

RUN = [
    *_each("aten.{}(x2_3)", "abs neg sign floor ceil trunc exp expm1 erf erfc relu sigmoid silu mish hardswish selu"),
    *_each("aten.{}(x2_3)", "sin cos tan sinh cosh tanh atan asinh round frac square exp2 relu6 hardsigmoid isnan"),
    *_each("aten.{}(x2_3)", "log_sigmoid gelu celu elu softplus hardshrink softshrink hardtanh leaky_relu rrelu"),
    *_each("aten.{}(x2_3)", "sum mean prod max min argmax argmin var std var_mean std_mean aminmax count_nonzero"),
    *_each("aten.{}(x2_3)", "t mT numpy_T clone zeros_like ones_like tril triu argsort sort nonzero norm unbind"),
    *_each("aten.{}(x2_3)", "absolute negative sgn fix special_expit"),
    *_each("aten.{}(p2_3)", "reciprocal sqrt rsqrt log log1p log2 log10 erfinv asin acos atanh"),
    *_each("aten.{}(x2_3 / b2_3)", "isinf isfinite isposinf isneginf"),
    *_each("aten.{}(b2_3)", "logical_not bitwise_not any all sum"),
    *_each("aten.{}(i2_3)", "bitwise_not sqrt sigmoid one_hot"),
    *_each("aten.{}(x2_3, x3)", "add sub rsub mul div floor_divide remainder fmod maximum minimum atan2 hypot max"),
    *_each("aten.{}(i2_3, i3)", "eq ne lt le gt ge logical_and logical_or logical_xor bitwise_and bitwise_or"),
    *_each("aten.{}(i2_3, i3)", "bitwise_xor bitwise_left_shift bitwise_right_shift"),
    *_each("aten.{}(x2_3_4, 1)", "softmax log_softmax cumsum cumprod max min argmax argmin unsqueeze flatten unbind"),
    *_each("aten.{}(x2_3_4, [0, -1], keepdim=True)", "sum mean amax amin logsumexp var std"),
    *_each("aten.{}(x2_4_6, 2)", "split chunk tensor_split hsplit vsplit dsplit topk"),
    *_each("torch.linalg.vector_norm(x2_3, {}, 1)", "0 1 2 3 inf -inf"),
    *_each("F.pad(x1_2_4_5, (1, 2, 0, 3), '{}')", "constant reflect replicate circular"),
    *_each("aten.{}_pad2d(x1_2_4_5, (1, 2, 0, 3))", "reflection replication"),
    *_each("F.interpolate(x1_2_5_7, (8, 4), mode='{}')", "nearest nearest-exact bilinear bicubic area"),
    *_each("F.interpolate(x1_2_5_7, scale_factor=1.7, mode='{}')", "nearest nearest-exact bilinear bicubic"),
    *_each("F.interpolate(x1_2_5_7, scale_factor=2, mode='{}', align_corners=True)", "bilinear bicubic"),
    *_each("F.grid_sample(x1_2_5_7, x1_3_3_2, '{}', 'reflection', False)", "nearest bilinear bicubic"),
    *_each("F.{}2d(x2_7_8, 3, 2, 1, ceil_mode=True)", "max_pool avg_pool"),
    *_each("F.{}1d(x1_2_7, 2)", "max_pool avg_pool adaptive_avg_pool adaptive_max_pool"),
    *_each("F.{}2d(x1_2_7_5, (3, 2))", "max_pool avg_pool adaptive_avg_pool adaptive_max_pool"),
    *_each("F.{}3d(x1_2_4_4_5, 1)", "max_pool avg_pool adaptive_avg_pool adaptive_max_pool"),
    *_each("x3_4.scatter_reduce(0, i2_4, x2_4, '{}')", "sum prod amax amin"),
    *_each("torch.div(i2_3 - 4, 3, rounding_mode={})", "None 'floor' 'trunc'"),
    *(f"torch.{op}(x4_5_3, {given.replace('5_2', '1_5_2')}, True, 1, 0, False, False, False)" for op, given in _CELLS),
    *(f"torch.{op}_cell(x5_3, {given.replace(', [', ', *[')})" for op, given in _CELLS),
    *(
        f"aten._transformer_encoder_layer_fwd(x2_3_4, 4, 2, x12_4, x12, x4_4, x4, {gelu}, {not gelu}, 0.1, "
        "x4a, x4b, x4c, x4d, x6_4, x6, x4_6, x4e)"
        for gelu in (True, False)
    ),
    *_lines("""
        aten.log_sigmoid_forward(x3)[0], torch.acosh(p3 + 1), torch.nan_to_num(x2_3 * b2_3 / b3, 1.0, 9.0)
        x3.round(decimals=1)
        aten.threshold_backward(x9, x9a, 0), aten.tanh_backward(x3, p3), aten.sigmoid_backward(x3, p3)
        torch.add(x2_3, i3, alpha=2), 1 - x3, 2**x3, p3**x3, i3 * 0.5, x3.double() + x3, b3 & b3a, b3 | b3a, b3 ^ b3a
        x3.lerp(x3a, 0.3), x3.addcmul(x3a, p3, value=2), x3.addcdiv(x3a, p3, value=2), x3.masked_fill(b3, -inf)
        x2_3.clamp(-1, 1), x2_3.clamp(max=x3), x2_3.clamp_min(0.5), x2_3.clamp_max(0.5), i3.clamp(0.5)
        F.gelu(x9, approximate='tanh'), F.leaky_relu(x9, 0.3), F.threshold(x9, 1, 7), F.softplus(x9, 2, 1)
        aten.elu(x9, 0.5, 2), aten.elu(x9, 0.5, 2, 3), F.glu(x2_4), F.prelu(x2_3_4, x3), F.prelu(x4, x1)
        aten._prelu_kernel(x2_3, x3), F.dropout(x3, 0.5, False), aten._safe_softmax(x2_3.masked_fill(b2_1, -inf), 1)
        x2_3.view(-1), x2_3.reshape(3, 2), x3.expand(2, 3), x3.expand_as(x2_3), x6.view_as(x2_3), x3.type_as(i3)
        x2_3_4.permute(2, 0, 1), x2_3_4.transpose(0, -1), x2_3_4.movedim((0, 1), (2, 0)), x2_3_4[1, ::2, -3:]
        x5.narrow(0, -3, 2), x5.narrow(0, i1[0], 2), x2_3.flip(0, 1), x2_3.roll(2), x2_3.roll((1, -1), (0, 1))
        torch.cat([x2_3, torch.zeros(0), i2_1], 1), torch.stack([x3, x3a], -1), x2_3.repeat(2, 1, 2), x2_3.tile(2)
        *torch.meshgrid(x2, x3, indexing='xy'), *torch.broadcast_tensors(x2_1, x3), x2_7.unfold(1, 3, 2)
        x3_2_4.diagonal(1, 0, 2), x4_3.diagonal(-1), aten.constant_pad_nd(x2_3, [1, -1], 7), aten.copy(x2_3, i3)
        F.pixel_shuffle(x1_8_2_3, 2), F.pixel_unshuffle(x2_4_6, 2), F.channel_shuffle(x1_6_2_2, 2)
        x3 + torch.arange(1, 7, 2), x3 + torch.linspace(0, 1, 3), x3 + torch.eye(2, 3), x3.new_full((2,), 4)
        torch.full_like(x3, 2), x3.clone().fill_(x1[0]), x3.clone().zero_(), x3 + torch.scalar_tensor(2)
        F.embedding(i2_4, x3_5), x3_4.gather(0, i2_4), x3_4.take(i2), x3_4.index_select(1, i5), x3_4[i2], x3_4[:, i2]
        x3_4_3[i2, :, i2a], x3_4[b3], x3_4[:, b4], x3_4[b3_4], x3_4.masked_select(b4), *torch.where(b3_4)
        *b3_4.nonzero(as_tuple=True), *aten.nonzero_numpy(b3), torch.where(b3, x3, 0), torch.where(b3, 1, 2.5)
        x3_4.index_put((i5,), x5_4, True), x3_4.index_put((b3_4,), x1[0]), x3_4.index_add(0, i5, x5_4, alpha=2)
        x3_4.index_copy(1, i1, x3_1), x3_4.index_fill(1, i2, 7), x3_4.scatter(0, i1_4, 7)
        x3_4.scatter_add(0, i2_4, x2_4)
        x3_4.slice_scatter(x3_2, 1, 0, None, 2), x3_4.select_scatter(x3, 1, -1), x3_4.take_along_dim(i3_2, 1)
        x2_3.repeat_interleave(2, 1), x2_3.repeat_interleave(2), x3_4.take_along_dim(i2), x2_3.var(1, correction=0)
        F.batch_norm(x2_3_4, x3, p3, x3a, x3b, eps=0.1), F.batch_norm(x2_3_4, None, None, training=True)
        aten._native_batch_norm_legit_no_training(x2_3_4, x3a, x3b, x3, p3, 0.1, 0.2)[0]
        F.instance_norm(x2_3_4, weight=x3), F.instance_norm(x2_3_4, x3, p3, use_input_stats=False)
        F.layer_norm(x2_3_4, (3, 4), x3_4, x3_4a, 0.1), F.rms_norm(x2_4, (4,), x4), F.group_norm(x2_4_3, 2, x4, x4a)
        aten.native_group_norm(x2_4_3, x4, None, 2, 4, 3, 2, 0.1)[0], torch._weight_norm(x2_3, x2_1, 0)
        F.conv1d(x4_9, x6_2_3, x6, 2, 1, 2, 2), F.conv2d(x1_2_5_5, x3_2_2_4, padding='same')
        F.conv3d(x1_1_3_3_3, x2_1_2_2_2)
        F.conv_transpose2d(x1_4_3_3, x4_3_3_2, x6, 2, 1, 1, 2, 2), torch.conv_tbc(x5_2_3, x2_3_4, x4, 1)
        aten.convolution(x1_4_3, x4_3_2, None, [2], [1], [1], True, [1], 1), F.unfold(x2_2_5_4, (2, 3), 1, 1, 2)
        F.avg_pool2d(x1_2_5_5, 3, 2, 1, count_include_pad=False), F.avg_pool2d(x1_2_5_5, 2, divisor_override=3)
        F.interpolate(x1_2_5, 8, mode='linear'), F.interpolate(x1_1_2_3_2, scale_factor=2, mode='trilinear')
        F.interpolate(x1_2_5, 8), F.interpolate(x1_1_2_3_2, 3), aten.upsample_nearest2d(x1_1_2_3, [4, 6], 2.0, 2.0)
        F.interpolate(x1_2_5, 8, mode='nearest-exact'), F.interpolate(x1_1_2_3_2, 3, mode='nearest-exact')
        F.linear(x2_3, x4_3, x4), F.linear(x2_3, x3), F.linear(x2_3, x4_3, x2_1), x2_3 @ x5_3_4, x3 @ x3a, x2_3.mv(x3)
        x4.addmm(x2_3, x3_4), x2_4.addmm(x2_3, x3_4, beta=2, alpha=3), x4.baddbmm(x5_2_3, x5_3_4, beta=0)
        x4.addbmm(x5_2_3, x5_3_4), x2_3.addr(x2, x3), x2.outer(x3), torch.einsum('...i,ji->...j', x2_3, x4_3)
        torch.tensordot(x2_3_4, x4_5_3, ([1, 2], [2, 0])), F.bilinear(x5_2, x5_3, x4_2_3, x4)
        aten._trilinear(x5_2, x4_2_3, x5_3, [1, 3], [0], [1, 2], [2, 3]), torch._int_mm(i17_8.char(), i8_8.char())
        F.scaled_dot_product_attention(x1_4_3_2, x1_2_5_2, x1_2_5_3, is_causal=True, enable_gqa=True, scale=0.3)
        F.scaled_dot_product_attention(x2_3_2, x2_5_2, x2_5_3, x3_5)
        aten._native_multi_head_attention(*[x2_3_4] * 3, 4, 2, x12_4, x12, x4_4, x4, b2_3 & b3, False, True, 1)[0]
        torch.fake_quantize_per_tensor_affine(x9, 0.3, 2, 0, 7)
        torch.quantize_per_tensor(x9, 0.1, 3, torch.quint8).dequantize()
        torch.fake_quantize_per_channel_affine(x2_3, p2, i2.int(), 0, -4, 3)
        aten.permute_copy(x2_3, [1, 0]), aten.slice_copy(x2_3, 1, 1), aten.view_copy(x2_3, [6]), aten.t_copy(x2_3)
        torch.add(x3, x3a, out=torch.empty(3)), x3.clone().mul_(2).relu_().unsqueeze_(0).t_()
        torch.hstack([x2_3, x2_1]), torch.vstack([x3, x3a]), torch.kron(x2_2, x2_3), x2_4.diff(), torch.atleast_2d(x3)
        F.cosine_similarity(x2_3, x2_3a), F.pairwise_distance(x2_3, x2_3a), torch.inner(x2_3, x4_3), x2_3.rot90()
        torch.linalg.multi_dot([x2_3, x3_4, x4_2]), torch.linalg.norm(x2_3), x3_3.matrix_power(3), x3_3.trace()
        torch.diag(x3), torch.diag_embed(x2_3), F.local_response_norm(x1_4_3_3, 3), F.normalize(x2_3), x3.isclose(x3a)
    """),
]
_FFTS = [f"{form}{axes}" for form in ("fft", "ifft", "irfft", "hfft") for axes in ("", "2", "n")]
_REAL_FFTS = [f"{form}{axes}" for form in ("rfft", "ihfft") for axes in ("", "2", "n")]
_STATISTICS = "x2_3_4, x3a, x3b, x3 + 0, p3 + 0"
_HEADS = "x1_2_3_4, x1_2_5_4, x1_2_5_4a"
_CONVOLVED = "x1_4_5_5, x6_2_3_2"
RUN += [
    *_each("aten.{}(p2_3)", "arcsin arccos arctan arcsinh arctanh special_exp2 logit special_logit sinc special_sinc"),
    *_each("aten.{}(p2_3, x3)", "multiply float_power arctan2 subtract divide true_divide copysign logaddexp"),
    *_each("aten.{}(x2_3 * b2_3 / b3, x3a * b3a / b3a)", "fmax fmin"),
    *_each("aten.{}(i2_3, i3)", "not_equal less less_equal greater greater_equal __lshift__ __rshift__"),
    *_each("aten.{}(i2_3 + 0, i3)", "__ilshift__ __irshift__ __iand__ __ior__ __ixor__"),
    *_each("aten.{}(x2_3)", "alias detach contiguous lift lift_fresh positive resolve_conj resolve_neg _to_copy ravel"),
    *_each("aten.{}(x2_3)", "_lazy_clone pin_memory _pin_memory to_dense argwhere signbit median nansum"),
    *_each("aten.{}(x2_3 * b3).to_dense()", "to_mkldnn to_sparse _to_sparse to_sparse_csr _to_sparse_csr"),
    *_each("aten._to_dense(aten.{}(x2_3.to_sparse()._coalesced_(False)))", "coalesce _coalesce"),
    *_each("aten.{}(x2_3_4, 0, 2)", "swapaxes swapdims moveaxis"),
    *_each("aten.{}(x2_3, [3, 2])", "_unsafe_view new_zeros new_ones"),
    *_each("aten.{}(x4_3, 2)", "unsafe_split unsafe_chunk"),
    *_each("aten.{}(x4_3, [1, 3])", "split_with_sizes unsafe_split_with_sizes"),
    *_each("aten.{}([x2_3, x2_1], 1)", "concat concatenate"),
    *_each("aten.{}(x2_3, 1)", "special_softmax special_log_softmax"),
    *_each("aten.{}(x2_3, 1, False)", "_softmax _log_softmax"),
    *_each("aten.{}_pad1d(x1_2_5, (1, 2))", "reflection replication"),
    *_each("aten.{}_pad3d(x1_1_3_3_3, (1, 2, 0, 1, 2, 0))", "reflection replication"),
    *_each("torch.cat([x1_2, aten.{}([3, 2])])", "ones _efficientzerotensor"),
    *_each("x1 + aten.{}_indices(4, 3, -1)", "tril triu"),
    *_each("x7 * torch.{0}_window(7), x7 * torch.{0}_window(7, False)", "hann hamming blackman bartlett kaiser"),
    *_each("aten.{}(x3_3 + 9 * torch.eye(3))[0]", "inverse linalg_inv linalg_inv_ex"),
    *_each("aten.{}(x2_3, x3_4)", "linalg_matmul mm _sparse_mm"),
    *_each("aten.{}(c(x2_3, x2_3a))", "view_as_real real imag conj _conj conj_physical _conj_physical angle abs"),
    *(f"torch.fft.{op}(c(x3_4_5, x3_4_5a)), torch.fft.{op}(x4_6, norm='forward')" for op in _FFTS),
    *(f"torch.fft.{op}(x3_4_5), torch.fft.{op}(i4_6, norm='ortho')" for op in _REAL_FFTS),
    *_each("torch.fft.{0}(x5_6, 4, 0), torch.fft.{0}2(x5_6, (7, 3), (1, 0))", "fft ifft rfft irfft hfft ihfft"),
    *_each("aten._fft_r2c(x3_4, [0, 1], {0}, True), aten._fft_c2r(c(x3_4, x3_4a), [0, 1], {0}, 7)", "0 1 2"),
    *_each("aten._fft_c2c(c(x3_4, x3_4a), [1], {0}, False), aten._fft_r2c(x3_4, [1], {0}, False)", "0 1 2"),
    *_each("aten.{0}(x2_3, x2_3a), aten.{0}(x2_3, x2_3a, 0)", "mse_loss l1_loss smooth_l1_loss huber_loss"),
    *_each("F.cross_entropy(x4_3_2, i4_2, p3, ignore_index=1, reduction='{}', label_smoothing=0.2)", "none sum mean"),
    *_each("F.embedding_bag(i7, x3_5, torch.tensor([0, 2, 2, 5]), mode='{}', padding_idx=1)", "sum mean max"),
    *_each("aten.{}(x3_5, i7, torch.tensor([0, 3, 7]), include_last_offset=True)[0]", "embedding_bag _embedding_bag"),
    *_each("x3_4.scatter_reduce(0, i2_4, x2_4, '{}', include_self=False)", "sum prod amax amin mean"),
    *_each("aten.{}(x2_3_4, 0.5, False)[0]", "feature_dropout alpha_dropout feature_alpha_dropout native_dropout"),
    *_each("F.interpolate(x1_2_9_5, (4, 7), mode='{}', antialias=True)", "bilinear bicubic"),
    *_each("F.interpolate(x1_1_9_8, None, 0.6, '{0}', True, antialias=True)", "bilinear bicubic"),
    *_each("F.affine_grid(x2_2_3, [2, 1, 3, 4], {0}), F.affine_grid(x1_3_4, [1, 1, 2, 3, 4], {0})", "True False"),
    *(f"aten.max_pool{n}d_with_indices(x1_2{'_4' * n}, [2] * {n})[0]" for n in (1, 2, 3)),
    *(f"aten.mkldnn_max_pool{n}d(x1_2{'_4' * n}.to_mkldnn(), [2] * {n}, [2] * {n}).to_dense()" for n in (2, 3)),
    *(f"aten._adaptive_avg_pool{n}d(x1_2{'_5' * n}, [2] * {n})" for n in (2, 3)),
    *(f"F.conv_transpose{n}d(x1_2{'_3' * n}, x2_3{'_2' * n}, x3, 2)" for n in (1, 3)),
    *(f"aten.grid_sampler_{n}d(x1_2{'_3' * n}, x1{'_2' * n}_{n}a, 0, 1, True)" for n in (2, 3)),
    *_each(f"aten.{{}}({_STATISTICS}, True, 0.1, 0.2)[0]", "native_batch_norm cudnn_batch_norm miopen_batch_norm"),
    *_each(f"aten._native_batch_norm_{{}}({_STATISTICS}, False, 0.1, 0.2)[0]", "legit legit_functional"),
    *_each(f"aten._batch_norm_{{}}_update({_STATISTICS}, 0.1, 0.2)[0]", "no with"),
    *_each(
        f"aten._scaled_dot_product_{{}}({_HEADS}, is_causal=True, scale=0.3)[0]",
        "attention_math flash_attention flash_attention_for_cpu fused_attention_overrideable",
    ),
    *_each(f"aten._scaled_dot_product_{{}}_attention({_HEADS}, x1_2_3_5, False)[0]", "efficient cudnn"),
    *_each(
        f"aten.miopen_{{}}({_CONVOLVED}, x6, [1, 0], [2, 1], [1, 2], 2, False, False)",
        "convolution depthwise_convolution",
    ),
    *_each(f"aten.{{}}_convolution({_CONVOLVED}, x6, [1, 0], [2, 1], [1, 2], 2)", "mkldnn _mps"),
    *_lines(f"""
        aten._batch_norm_impl_index({_STATISTICS}, False, 0.1, 0.2, False)[0]
        aten._convolution({_CONVOLVED}, x6, [2, 1], [1, 0], [1, 1], False, [0, 0], 2, False, False, True, True)
        aten._convolution_mode({_CONVOLVED}, x6, [1, 1], 'same', [1, 1], 2)
        aten.convolution_overrideable({_CONVOLVED}, x6, [2, 1], [1, 0], [1, 1], False, [0, 0], 2)
        aten.cudnn_convolution({_CONVOLVED}, [1, 0], [2, 1], [1, 2], 2, False, False, True)
        aten.cudnn_convolution_transpose(x1_2_3_3, x2_3_2_2, [1, 0], [1, 0], [2, 1], [1, 1], 1, False, False, True)
        aten.miopen_convolution_transpose(x1_2_3_3, x2_3_2_2, x3, [1, 0], [1, 0], [2, 1], [1, 1], 1, False, False)
        *aten.convolution_backward(x1_6_3_4, {_CONVOLVED}, [6], [2, 1], [1, 0], [1, 1], False, [0, 0], 2, [True] * 3)
        aten._cudnn_rnn(x4_5_3, [x6_3, x6_2, x6, x6a], 4, None, x1_5_2, None, 3, 2, 0, 1, False, 0, 0, 0, [], None)[0]
        aten.miopen_rnn(x4_5_3, [x8_3, x8_2], 2, x1_5_2, x1_5_2a, 2, 2, 1, False, 0, False, False, [], None)[0]
        aten.mkldnn_rnn_layer(x4_5_3, x8_3, x8_2, x8, x8a, x5_2, x5_2a, True, [], 2, 2, 1, True, 0, 0, 0)[0]
        aten.mkldnn_linear(x2_3.to_mkldnn(), x4_3.to_mkldnn(), x4.to_mkldnn()).to_dense()
        aten.mkldnn_adaptive_avg_pool2d(x1_2_4_4.to_mkldnn(), [2, 2]).to_dense(), x2_3.reshape_as(x6)
        aten._mkldnn_reshape(x2_3.to_mkldnn(), [6]).to_dense(), aten._reshape_alias(x2_3, [6], [1])
        torch.arccosh(p3 + 1), torch.xlogy(x2_3 * b3, p2_3 * b3), torch.heaviside(x2_3 * b3, p3), x3.clip(-1, 1)
        x3[0].sort(), x3[0].topk(1), x3[0].kthvalue(1), x3[0].median(0), x3[0].gather(0, i3 * 0), x3.gather(0, i2_0)
        x3[0].scatter(0, i3[0] * 0, 2.0), x3[0].index_add(0, i1 * 0, x3[1]), x3[0].index_select(0, i1 * 0)
        F.pad(x1_2_4, (-4, 5), "replicate"), F.pad(x1_2_4, (-2, 3), "reflect"), F.pad(x1_2_4, (-1, 2), "circular")
        F.embedding_bag(i7, x3_5, torch.tensor([0, 2]), padding_idx=-1), torch.xlogy(i7, i7a + 1), b3.sign()
        torch.addmv(i3, i3_4, i4, beta=2.5, alpha=1.5), F.group_norm(x0_4_3, 2)
        rnn.pad_packed_sequence(rnn.pack_sequence([x3_2, x1_2]), total_length=4), rnn.pad_sequence([x1_2, x3_2])
        F.max_unpool2d(*F.max_pool2d(x2_3_5_4, 2, return_indices=True), 2, output_size=(5, 4))
        F.max_unpool3d(*F.max_pool3d(x2_4_4_2, 2, return_indices=True), 2), F.max_pool1d_with_indices(x2_7, 3, 2, 1)
        F.max_pool2d_with_indices(x2_5_6.round(), 2, 1, 1, 2, True), F.max_pool1d_with_indices(x1_4 - inf, 3, 1, 1)
        x6.unflatten(0, (2, 3)), x3.broadcast_to(2, 3), aten.native_channel_shuffle(x1_6_2_2, 2), x3.logit(0.2)
        aten._autocast_to_full_precision(x3, True, True), ops.prims.convert_element_type(x3, torch.int32)
        aten._autocast_to_reduced_precision(x3, True, True, torch.half, torch.half), aten.requires_grad_(x3 + 0, False)
        aten._coalesced_(x2_3.to_sparse(), True).to_dense(), ops._c10d_functional.wait_tensor(x3)
        x2 + aten.empty_strided([2], [1]).zero_() + aten.empty_permuted([2], [0]).zero_() + x2.new_empty(2).zero_()
        aten.new_empty_strided(x2, [2], [1]).copy_(x2), torch.empty_like(x2).copy_(x2)
        x3 + torch.full([3], 2) + torch.logspace(0, 1, 3, 2), aten._unsafe_index(x3_4, [i2]), x3_4.norm('fro')
        aten._unsafe_index_put(x3_4, [i1], x4), aten._index_put_impl_(x3_4 + 0, [i5], x5_4, True), x2.ger(x3)
        *x3_5.kthvalue(2), *x3_4.median(0, True), (x2_3 * b3 / b3).median(), (x2_3 * b3 / b3).nansum(1)
        torch.cdist(x2_3, x4_3), aten._cdist_forward(x2_2_3, x2_4_3, 1, None), aten._euclidean_dist(x2_3, x4_3)
        torch.linalg.cross(x3_3, x3_3a), aten.cross(x3_3, x3_3a), aten.frobenius_norm(x2_3, [1]), x3.dot(x3a)
        x2_2_3.bmm(x2_3_4), x2.addmv(x2_3, x3), c(x3, x3a).vdot(c(x3b, x3c)), aten._sparse_addmm(x4, x2_3, x3_4)
        torch.view_as_complex(x3_2) * torch.polar(p3, x3) * 1j, x3.angle(), (c(x3, x3a) / 2).exp(), c(x2_3, p2_3).mH
        torch.stft(x2_32, 8, 3, 6, p6, return_complex=True), torch.fft.fftshift(x4_5), c(x2_3, p2_3) @ c(x3, p3)
        torch.stft(x32, 8, center=False, normalized=True, onesided=False, return_complex=False)
        aten.stft.center(x32, 8, window=p8, pad_mode='constant', return_complex=True)
        torch.istft(c(x2_5_6, x2_5_6a), 8, 3, 6, p6), torch.istft(c(x5_6, x5_6a), 8, normalized=True, length=14)
        torch.istft(c(x8_6, x8_6a), 8, window=p8, center=False, onesided=False, return_complex=True)
        torch.searchsorted(i2_5.sort()[0], i2_3), torch.searchsorted(i5.sort()[0], 1, side='right')
        torch.bucketize(x2_3, p3.sort()[0]), torch.bucketize(i4, i3.sort()[0], right=True), torch.isin(i2_3, i2)
        torch.isin(1, i2, invert=True), i7.bincount(), i7.bincount(x7, 5), x9.histc(4, -2, 2), i9.float().histc(3, 0, 2)
        x2_3.masked_scatter(b3, x9), x3_2.repeat_interleave(i3, 0), torch.repeat_interleave(i5)
        aten._embedding_bag_forward_only(x3_5, i4, torch.tensor([0, 1]), per_sample_weights=x4)[0]
        F.fold(x2_12_9, (5, 4), (2, 3), 1, (1, 2), 2)
        F.binary_cross_entropy(p2_3, p2_3a, p3), F.binary_cross_entropy_with_logits(x2_3, p2_3, p3, pos_weight=p3a)
        F.kl_div(x2_3, p2_3 * b3, reduction='sum'), aten.kl_div(x3, x3a, log_target=True)
        F.huber_loss(x9, x9a, delta=2)
        F.cross_entropy(x4_3, i4), F.cross_entropy(x4_3, p4_3, p3, label_smoothing=0.1), F.nll_loss(x3, i1[0])
        aten.nll_loss(x4_3, i4, p3), aten.nll_loss2d(x2_3_2_2, i2_2_2), aten.nll_loss_forward(x4_3, i4, None, 2, 0)[0]
        aten.nll_loss2d_forward(x2_3_2_2, i2_2_2, p3, 1, -100)[0], aten.native_layer_norm(x2_4, [4], x4, x4a, 0.1)[0]
        aten._weight_norm_interface(x2_3, x2_1)[0], x3_4.scatter_reduce(0, i2_4, x2_4, 'mean')
        D.dequantize_per_tensor(D.quantize_per_tensor(x9, 0.1, 3, -9, 9, torch.int8), 0.1, 3, -9, 9, torch.int8)
        D.quantize_per_channel(x2_3, p3, i3, 1, 0, 9, torch.uint8)
        D.dequantize_per_channel(i2_3.byte(), p3, i3, 1, 0, 9, torch.uint8)
        D.quantize_per_token(x2_3, p2_1, i2_1, -9, 9, torch.int8)
        D.dequantize_per_token(i2_3.char(), p2_1, i2_1, -9, 9, torch.int8, torch.float32)
    """),
]
"""Their steps must be exact, and give PyTorch's values."""

NEWER = {
    "_fused_rms_norm": "aten._fused_rms_norm(x2_4, [4], x4, 0.1)[0]",
    "_grouped_mm": "aten._grouped_mm(x6_4, x3_4_8, torch.tensor([2, 2, 6]).int()), aten._grouped_mm(x3_2_4, x3_4_8)",
}
"""The same, for ops that the oldest supported release lacks."""

RANDOM = [
    *_each("aten.{}_like(x99_99)", "rand randn"),
    *_each("x1 * 0 + aten.{}([99, 99])", "rand randn"),
    *_each("aten.{}(x99_99 + 0, 1, 3)", "uniform_ normal_ normal_functional randint_like"),
    "x1 * 0 + torch.randint(2, 5, [99, 99])",
]
"""Their steps must draw from the same distribution."""

_PACKED_CONVOLUTIONS = {
    **{
        f"conv{n}d": f"Q.conv{n}d_prepack(w(x3_2{'_2' * n}), x3, [2] * {n}, [1] * {n}, [1] * {n}, 1)" for n in (1, 2, 3)
    },
    **{
        f"conv_transpose{n}d": f"Q.conv_transpose{n}d_prepack(w(x2_3{'_2' * n}), x3, "
        f"[1] * {n}, [0] * {n}, [0] * {n}, [1] * {n}, 1)"
        for n in (1, 2, 3)
    },
}
_OUT = "0.25, 128"
QUANTISED = [
    *_each(f"Q.{{}}(q(x2_3), q(x3), {_OUT})", "add mul add_relu mul_relu matmul"),
    *_each(f"Q.{{}}([q(x2_3), q(x2_1)], 1, {_OUT})", "cat cat_relu"),
    *_each(f"Q.{{}}(q(x9), {_OUT})", "hardswish celu elu"),
    *_each("Q.{}(q(x9), 2.0)", "add_scalar mul_scalar"),
    *_each(f"Q.{{}}(q(x2_3), Q.linear_prepack(w(x4_3), x4), {_OUT})", "linear linear_relu"),
    *_each("Q.{}_dynamic_fp16(x2_3, Q.linear_prepack_fp16(x4_3, x4))", "linear linear_relu"),
    *(f"Q.{op}(q(x1_2{'_3' * int(op[-2])}a), {packed}, {_OUT})" for op, packed in _PACKED_CONVOLUTIONS.items()),
    *(f"Q.conv{n}d_relu(q(x1_2{'_3' * n}a), {_PACKED_CONVOLUTIONS[f'conv{n}d']}, {_OUT})" for n in (1, 2, 3)),
    *(
        f"Q.batch_norm{axes}{relu}(q(x2_3{'_2' * int(axes[:1] or 2)}), x3, x3a, x3b, p3, 0.1, {_OUT})"
        for axes in ("", "1d", "2d", "3d")
        for relu in ("", "_relu")
    ),
    *(f"aten.quantized_max_pool{n}d(q(x1_2{'_4' * n}), [2] * {n})" for n in (1, 2, 3)),
    *(f"Q.max_pool{n}d(q(x1_2{'_4' * n}), *[[2] * {n}] * 2, [0] * {n}, [1] * {n}, False)" for n in (1, 2)),
    *_lines(f"""
        Q.leaky_relu(q(x9), 0.3, False, {_OUT})
        Q.sigmoid(q(x9), 1 / 256, 0)
        Q.relu6(q(x9 * 2))
        Q.prelu(q(x2_3), q(x3), {_OUT})
        Q.softmax(q(x2_3), 1, 1 / 256, 0)
        Q.threshold(q(x9), 0.55, 2)
        Q.clamp(q(x9), -1, 1)
        Q.dropout(q(x9), 0.1, 64)
        Q.layer_norm(q(x2_4), [4], x4, x4a, 0.1, {_OUT})
        Q.group_norm(q(x2_4_3), 2, x4, x4a, 0.1, {_OUT})
        Q.instance_norm(q(x2_4_3), x4, x4a, 0.1, {_OUT})
        torch.quantize_per_channel(x2_3, torch.tensor([0.1, 0.2]), torch.tensor([0, 3]), 0, torch.qint8)
        Q.embedding_byte(Q.embedding_bag_prepack(table(p3_4, torch.quint8)), i5)
        Q.embedding_4bit(Q.embedding_bag_prepack(table(p3_4, torch.quint4x2)), i5)
    """),
]
"""Their steps must give PyTorch's values to within one level, since a value may round the other way."""

COUNTED = _lines("""
    torch.fft.irfft(torch.fft.rfft(x2_8) * 2), torch.fft.fft2(x4_4).abs(), torch.view_as_real(torch.polar(p3, x3))
    torch.stft(x64, 16, window=torch.hann_window(16), return_complex=True).real, torch.fft.fftshift(x4), x4 * 1j
    F.cross_entropy(x4_3, i4), F.mse_loss(x3, x3a), F.binary_cross_entropy_with_logits(x3, p3), F.nll_loss(x4_3, i4)
    torch.linalg.inv(x3_3), torch.linalg.solve(x3_3, x3), torch.linalg.svdvals(x3_4), torch.cdist(x2_3, x4_3)
    x5.median(), x5.cummax(0)[0], i5.unique(), i5.bincount(), torch.bucketize(x3, p3.sort()[0]), torch.isin(i3, i2)
    torch.special.i0(x3), torch.special.ndtr(x3), torch.logit(p3), torch.nextafter(x3, x3a)
    x3_3.clone().fill_diagonal_(0)
    torch.randn_like(x3), torch.rand(2) + x2, torch.randint(5, (2,)) + x2, torch.bernoulli(p3), torch.normal(x3, p3)
    F.embedding_bag(i2_4, x3_5), F.fold(x1_4_4, 3, 2)
    F.interpolate(x1_1_8_8, 3, mode='bilinear', antialias=True), F.affine_grid(x1_2_3, [1, 1, 2, 2], False)
    x3.repeat_interleave(i3), x2_3.as_strided((2, 2), (1, 2)), x3.masked_scatter(b3, x3a), x3.view(torch.int32)
    F.dropout(x3), F.dropout2d(x1_2_2_2), F.gumbel_softmax(x2_3), torch.block_diag(x2_2, x3_3), x3.nanmean()
    torch.cartesian_prod(x2, x3), torch.cov(x2_5), torch.linalg.cross(x3, x3a), torch.trapezoid(x2_5)
    F.lp_pool1d(p1_1_4, 2, 2)
""")
"""They need only be counted, and run natively."""
