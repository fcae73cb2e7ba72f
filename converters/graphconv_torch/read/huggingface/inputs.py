"""Inputs that fit a Hugging Face model: for one forward pass, or for one decoding step after some cached tokens."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from graphconv.convert import Array, GraphconvError, InputSpec, LoadOptions, NeedsShapesError, number, shape_text
from graphconv_torch.read.references import blamed
from graphconv_torch.tensors import dtype_name, to_tensor, torch_dtype

CACHE_KEYWORDS = ("past_key_values", "cache")
"""What the releases of transformers call the cache. The graph's inputs have the first name in all of them."""
_TOKENS = 128
_IMAGE_SIZE = 224
_AUDIO_SAMPLES = 16000
_MOST_MADE_ELEMENTS = 2**26
"""A larger input stays on the meta device."""


def forward_pass(model: Any, options: LoadOptions) -> tuple[dict[str, Any], list[str]]:
    """The keyword arguments of `forward`, and notes on what was assumed."""
    arguments, notes = _tensors(model, options, _TOKENS)
    if "use_cache" in _parameters(model):
        arguments["use_cache"] = False
    return arguments, notes


def decoding_step(model: Any, options: LoadOptions) -> tuple[dict[str, Any], list[str]]:
    """The cache gets its shapes from a pass over the earlier tokens, on the meta device."""
    cached = options.cache or 0
    keyword = next((name for name in CACHE_KEYWORDS if name in _parameters(model)), None)
    if keyword is None or cached < 0:
        raise GraphconvError(f"{type(model).__name__} cannot have a cache of {cached} tokens; leave --cache out")
    arguments, notes = _tensors(model, options, 1)
    notes.append(f"This is one decoding step after {cached:,} cached tokens.")
    if not cached:
        return arguments | {"use_cache": True}, notes
    is_two_part = model.config.is_encoder_decoder
    tokens = "decoder_input_ids" if is_two_part else "input_ids"
    earlier = {tokens: torch.ones(len(arguments[tokens]), cached, dtype=torch.int64, device="meta")}
    if is_two_part:
        earlier[model.main_input_name] = arguments.pop(model.main_input_name).to("meta")
    with blamed(f"the pass over {cached:,} earlier tokens"), torch.no_grad():
        outputs = model(**earlier, use_cache=True, return_dict=True)
    cache = next((outputs[name] for name in CACHE_KEYWORDS if name in outputs), None)
    if cache is None:
        raise GraphconvError(f"{type(model).__name__} keeps no cache; leave --cache out")
    if is_two_part:
        arguments["encoder_outputs"] = (outputs.encoder_last_hidden_state,)
    return arguments | {keyword: cache, "use_cache": True}, notes


def _parameters(model: Any) -> list[str]:
    parameters = inspect.signature(model.forward).parameters.values()
    return [each.name for each in parameters if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]


def _tensors(model: Any, options: LoadOptions, decoded_tokens: int) -> tuple[dict[str, Any], list[str]]:
    """The inputs that the model needs, and those that the user gave. Unnamed shapes go to the needed ones first."""
    needed = _needed_inputs(model)
    names = list(dict.fromkeys([*needed, *_parameters(model)]))
    given = {name: spec for name, spec in zip(names, options.bind(names), strict=True) if spec}
    batch = next((spec.shape[0] for spec in given.values() if spec.shape), 1)
    decoded = "decoder_input_ids" if model.config.is_encoder_decoder else "input_ids"
    assumed = {}
    for name in needed:
        if name not in given:
            tokens = decoded_tokens if name == decoded else _TOKENS
            assumed[name] = InputSpec(name, (batch, *_usual_shape(name, model.config, tokens)))
    random = np.random.default_rng(0)
    tensors = {name: _made(name, spec, model, random) for name, spec in (given | assumed).items()}
    notes = [f"The input {name} counts as {shape_text(spec.shape)}; --shape sets it." for name, spec in assumed.items()]
    return tensors, notes


def _needed_inputs(model: Any) -> list[str]:
    """A model of text and images that generates text can do without an image."""
    parameters = _parameters(model)
    if {"input_ids", "pixel_values"} <= set(parameters):
        needed = ["input_ids"] if model.can_generate() else ["input_ids", "pixel_values"]
    else:
        needed = [model.main_input_name]
    if model.config.is_encoder_decoder and "decoder_input_ids" in parameters:
        needed.append("decoder_input_ids")
    return needed


def _setting(config: Any, names: Sequence[str], parts: Sequence[str]) -> Any:
    """The first of `names` that the config has, or else one of its `parts`."""
    holders = [config, *(getattr(config, part, None) for part in parts)]
    return next((value for each in holders for name in names if (value := getattr(each, name, None))), None)


def _usual_shape(name: str, config: Any, tokens: int) -> tuple[int, ...]:
    """Without the batch."""
    if name.endswith("input_ids"):
        longest = _setting(config, ("max_target_positions", "max_position_embeddings"), ("text_config", "decoder"))
        return (min(tokens, longest) if longest and longest > 0 else tokens,)
    if name == "pixel_values":
        parts = ("vision_config", "encoder")
        size = _setting(config, ["image_size"], parts) or _IMAGE_SIZE
        frames = _setting(config, ["num_frames"], parts)
        image = (_setting(config, ["num_channels"], parts) or 3, *(size if isinstance(size, Sequence) else [size] * 2))
        return (frames, *image) if frames else image
    bins = _setting(config, ["num_mel_bins"], ["encoder"])
    if name == "input_values" and hasattr(config, "audio_channels"):
        return config.audio_channels, _AUDIO_SAMPLES
    if name == "input_values":
        return (config.max_length, bins) if bins else (_AUDIO_SAMPLES,)
    if name == "input_features" and bins and hasattr(config, "max_source_positions"):
        return bins, 2 * config.max_source_positions  # the encoder's second convolution halves the length
    raise NeedsShapesError(f"the config does not tell the shape of {name}; give it, as in --shape {name}=1,128,80")


def _made(name: str, spec: InputSpec, model: Any, random: np.random.Generator) -> torch.Tensor:
    """Tokens are drawn from the vocabulary, masks are all ones, other indices are zeros, and floats are noise."""
    is_whole = name.endswith(("_ids", "mask", "labels", "_position"))
    given_dtype = spec.dtype if spec.array is None or is_whole else None
    dtype = given_dtype or ("int64" if is_whole else dtype_name(model.dtype))
    shape = [number(dim) for dim in spec.shape]
    if spec.array is not None:
        return to_tensor(spec.array, dtype)
    if np.prod(shape, dtype=float) > _MOST_MADE_ELEMENTS:
        return torch.empty(shape, dtype=torch_dtype(dtype), device="meta")
    if name.endswith("input_ids"):
        return to_tensor(_text(shape, model.config, random), dtype)
    if is_whole:
        return to_tensor(np.full(shape, int(name.endswith("mask"))), dtype)
    return to_tensor(random.standard_normal(shape, np.float32), dtype)


def _text(shape: Sequence[int], config: Any, random: np.random.Generator) -> Array:
    """Each row ends as a tokenizer's does, since a classifier such as BART's looks for the end token."""
    parts = ("text_config", "decoder")
    vocabulary, end = _setting(config, ["vocab_size"], parts) or 2, _setting(config, ["eos_token_id"], parts)
    tokens = random.integers(vocabulary, size=shape)
    if isinstance(end, int) and end < vocabulary and tokens.ndim == 2 and tokens.shape[1] > 1:
        tokens[tokens == end] = end - 1
        tokens[:, -1] = end
    return tokens
