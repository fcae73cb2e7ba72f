"""Builds a Hugging Face model from its config alone. Its weights are only fetched when their values are needed."""

import importlib
import re
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
import transformers

from graphconv.convert import Array, Graph, GraphconvError, LoadOptions
from graphconv_torch.read.huggingface.inputs import CACHE_KEYWORDS, decoding_step, forward_pass
from graphconv_torch.read.live.capture import trace
from graphconv_torch.read.live.invocation import Invocation
from graphconv_torch.read.live.session import ModuleError
from graphconv_torch.read.references import blamed
from graphconv_torch.read.weights import load_weights
from graphconv_torch.tensors import first_line, weight_array

_WEIGHT_FILES = ("*.safetensors", "pytorch_model*.bin")
_AUTO_CLASSES = ("AutoModelForCausalLM", "AutoModelForSeq2SeqLM", "AutoModel")
_LACKS_VALUES = re.compile(r"(?i)(\b|_)meta\b")
"""PyTorch names the meta device whenever it refuses an op for want of values."""
_MOST_BYTES_FETCHED = 4 * 2**30
"""Larger weights are not downloaded only to count a net."""


def read_model(place: str | Path, options: LoadOptions) -> Graph:
    """`place` is a folder, or the name of a model on the hub."""
    options.refuse("class_args", why="a Hugging Face model takes its arguments from its config")
    model = _Pretrained(place, options)
    weights = model.weight if model.has_weights else None
    on_meta = Invocation(model.on_meta, train=options.train, quiet=True, weights=weights)
    try:
        graph = trace(_with_inputs(on_meta, options))
    except ModuleError as error:
        if not _LACKS_VALUES.search(str(error.__cause__)):
            raise GraphconvError(f"{error}; check --shape, which can name an input, as in input_ids=1,128") from error
        graph = _trace_with_weights(model, options, error)
    graph.title = Path(place).resolve().name if isinstance(place, Path) else place
    if isinstance(place, Path):
        graph.source.files = (place / "config.json", *_weight_files(place))
    return graph


def _trace_with_weights(model: "_Pretrained", options: LoadOptions, error: ModuleError) -> Graph:
    """For a model whose sizes or branches depend on its activations, as a speech synthesiser's do."""
    cause = "the path of this model depends on the values of its weights"
    if not model.has_weights:
        raise GraphconvError(f"{cause}; put them into its folder, or give them with --weights") from error
    if options.cache is not None or sum(each.nbytes for each in model.on_meta.parameters()) > _MOST_BYTES_FETCHED:
        raise GraphconvError(f"{cause}; load it yourself, and pass it to graphconv.trace") from error
    graph = trace(_with_inputs(Invocation(model.loaded, train=options.train, quiet=True), options))
    for value in (value for node in graph.nodes for value in node.inputs if value.is_weight):
        model.require(value.name)
    graph.notes.append("The weights were loaded, since the path of this model depends on their values.")
    return graph


def _with_inputs(invocation: Invocation, options: LoadOptions) -> Invocation:
    make = forward_pass if options.cache is None else decoding_step
    kwargs, notes = make(invocation.function, options)
    return replace(invocation, kwargs=kwargs, notes=notes, input_names=dict.fromkeys(CACHE_KEYWORDS, CACHE_KEYWORDS[0]))


def _weight_files(folder: Path) -> list[Path]:
    return sorted(file for pattern in _WEIGHT_FILES for file in folder.glob(pattern))


class _Pretrained:
    def __init__(self, place: str | Path, options: LoadOptions) -> None:
        self._place = str(place)
        self._options = options
        self.has_weights = bool(options.weights or not isinstance(place, Path) or _weight_files(place))
        self._config = self._read_config()
        self.on_meta = self._build("meta").to("meta")  # `torch.Tensor(n)` ignores the default device

    def weight(self, name: str) -> Array:
        """The values of a parameter or a buffer. The first call loads them all."""
        self.require(name)
        if name not in self._tensors:
            raise GraphconvError(f"the weights of {self._place} lack {name}")
        return weight_array(self._tensors[name])

    def require(self, name: str) -> None:
        """transformers draws a random value for a weight that the checkpoint lacks."""
        if name in self._loading[1]:
            raise GraphconvError(f"the weights of {self._place} lack {name}")

    @property
    def loaded(self) -> Any:
        """The model on the CPU, with its weights."""
        return self._loading[0]

    @cached_property
    def _loading(self) -> tuple[Any, set[str]]:
        """The loaded model, and the names of the weights that the checkpoint lacks."""
        if self._options.weights:
            model = self._build("cpu")
            load_weights(model, self._options.weights, self._options.trust)
            return model, set()
        with blamed(f"loading the weights of {self._place}"):
            settings = {"config": self._config, "output_loading_info": True}
            model, outcome = type(self.on_meta).from_pretrained(self._place, **settings)
        return model, set(outcome["missing_keys"])

    @cached_property
    def _tensors(self) -> dict[str, torch.Tensor]:
        tensors = dict(self.loaded.named_parameters(remove_duplicate=False))
        return tensors | dict(self.loaded.named_buffers(remove_duplicate=False))

    def _read_config(self) -> Any:
        try:
            settings, _ = transformers.PretrainedConfig.get_config_dict(self._place)
        except (OSError, ValueError) as error:
            raise GraphconvError(f"its config.json cannot be read: {first_line(error)}") from error
        model_type = settings.get("model_type")
        if model_type not in transformers.CONFIG_MAPPING:
            if "auto_map" not in settings:
                raise GraphconvError(f"transformers {transformers.__version__} knows no model of type {model_type}")
            if not self._options.trust:
                raise GraphconvError("this model comes with its own code; pass --trust if you trust its source")
        with blamed("reading the config"):
            return transformers.AutoConfig.from_pretrained(self._place, trust_remote_code=self._options.trust)

    def _build(self, device: str) -> Any:
        with blamed("building the model"), torch.device(device):
            if cls := self._named_class():
                return cls._from_config(self._config).eval()
            return self._auto_class().from_config(self._config, trust_remote_code=self._options.trust).eval()

    def _named_class(self) -> Any:
        """The class that `--network` or the config names, if transformers has it."""
        if self._options.trust and getattr(self._config, "auto_map", None) and not self._options.network:
            return None
        name = self._options.network or next(iter(self._config.architectures or ()), "")
        cls = getattr(transformers, name, None) if name else None
        is_model = isinstance(cls, type) and issubclass(cls, transformers.PreTrainedModel)
        if not is_model:
            self._options.refuse("network", why=f"transformers has no model class {name}")
        return cls if is_model else None

    def _auto_class(self) -> Any:
        """A language model gets its head, and any other model has none."""
        if self._options.trust and (own_classes := getattr(self._config, "auto_map", None)):
            return getattr(transformers, next((name for name in _AUTO_CLASSES if name in own_classes), "AutoModel"))
        tables = importlib.import_module("transformers.models.auto.modeling_auto")
        model_type = self._config.model_type
        if model_type in tables.MODEL_FOR_SEQ_TO_SEQ_CAUSAL_LM_MAPPING_NAMES:
            return transformers.AutoModelForSeq2SeqLM
        if model_type in tables.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES:
            return transformers.AutoModelForImageTextToText
        is_encoder = model_type in tables.MODEL_FOR_MASKED_LM_MAPPING_NAMES or self._config.is_encoder_decoder
        if model_type in tables.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES and not is_encoder:
            return transformers.AutoModelForCausalLM
        return transformers.AutoModel
