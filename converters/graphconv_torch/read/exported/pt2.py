"""Reads a `.pt2` file from its JSON. Weights are only read when their values are asked for."""

import io
import json
import re
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

from graphconv.convert import Array, GraphconvError, Role, import_extra
from graphconv.convert.readers.pickles import Record
from graphconv_torch.program import Stored, TorchName
from graphconv_torch.read.archives import MALFORMED, Archive, RawTensor, raw_tensors, reading
from graphconv_torch.read.exported.listing import (
    NUMBER_DTYPES,
    Described,
    Entry,
    Export,
    Formula,
    Listing,
    Name,
    last_location,
    serialised_modules,
)
from graphconv_torch.read.exported.subclasses import Part, open_subclass

_FLAT_PROGRAM = "serialized_exported_program.json"
"""Up to torch 2.7, a file held one program and had no folders."""
_SCHEMA_MAJORS = range(7, 9)
_DTYPES = {
    **dict(enumerate(("uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"), 1)),
    **dict(enumerate(("complex32", "complex64", "complex128", "bool", "bfloat16"), 9)),
    **dict(enumerate((f"float8_{form}" for form in ("e4m3fn", "e5m2", "e4m3fnuz", "e5m2fnuz", "e8m0fnu")), 29)),
    28: "uint16",
    34: "uint32",
    35: "uint64",
}
_MEMORY_FORMATS = {1: "contiguous_format", 2: "channels_last", 3: "channels_last_3d", 4: "preserve_format"}
_SPARSE_LAYOUTS = range(1, 6)
_ROLES = {"parameter": Role.PARAMETER, "buffer": Role.BUFFER, "tensor_constant": Role.CONSTANT}
_OUT = re.compile(r"out\d*")


def networks(archive: Archive) -> list[str]:
    if _FLAT_PROGRAM in archive.sizes:
        return ["model"]
    return [match[1] for name in archive.sizes if (match := re.fullmatch(r"models/(.+)\.json", name))]


def read(archive: Archive, network: str, trust: bool) -> Export:
    flat = _FLAT_PROGRAM in archive.sizes
    document = json.loads(archive.read_graph(_FLAT_PROGRAM if flat else f"models/{network}.json"))
    if (major := document["schema_version"]["major"]) not in _SCHEMA_MAJORS:
        raise GraphconvError(
            f"this .pt2 has the schema version {major}, which graphconv does not read; export it again"
        )
    module = document["graph_module"]
    listing, signature = _listing(module["graph"]), module["signature"]
    payloads = _Payloads(archive, None if flat else network, trust)
    names, listing.inputs = listing.inputs, []
    for name, spec in zip(names, signature["input_specs"], strict=True):
        kind, fields = _variant(spec)
        if kind in _ROLES:
            state_name = fields[f"{kind}_name"]
            key, data = payloads.find(state_name)
            trainable = module["graph"]["tensor_values"][name]["requires_grad"] is not False
            listing.stored[name] = key, Stored(_ROLES[kind], state_name, data, trainable=trainable)
            if parts := payloads.parts(state_name):
                open_subclass(listing, name, parts)
        elif kind == "user_input":
            listing.inputs.append(name)
    kinds = [_variant(spec)[0] for spec in signature["output_specs"]]
    listing.outputs = [
        x for x, kind in zip(listing.outputs, kinds, strict=True) if kind in ("user_output", "loss_output")
    ]
    called = next((each["signature"] for each in module["module_call_graph"] if not each["fqn"]), None)
    ranges = {name: (each["min_val"], each["max_val"]) for name, each in document["range_constraints"].items()}
    samples = "serialized_example_inputs.pt" if flat else f"data/sample_inputs/{network}.pt"
    return Export(listing, called and called["out_spec"], ranges, partial(_sample_inputs, archive, samples))


def _variant(union: dict[str, Any]) -> tuple[str, Any]:
    return next(iter(union.items()))


def _listing(graph: dict[str, Any]) -> Listing:
    inputs = (_argument(each) for each in graph["inputs"])
    numbers = {dtype: graph.get(f"sym_{kind}_values", {}) for kind, dtype in NUMBER_DTYPES.items()}
    return Listing(
        inputs=[each.name if isinstance(each, Name) else "" for each in inputs],
        entries=[_entry(node) for node in graph["nodes"]],
        outputs=[_argument(each) for each in graph["outputs"]],
        tensors={name: _described(meta) for name, meta in graph["tensor_values"].items()},
        numbers={name: _argument(each) for table in numbers.values() for name, each in table.items()},
        number_dtypes={name: dtype for dtype, table in numbers.items() for name in table},
    )


def _described(meta: dict[str, Any]) -> Described:
    return Described(
        _each(meta["sizes"]), _DTYPES.get(meta["dtype"]), _each(meta["strides"]), meta["layout"] in _SPARSE_LAYOUTS
    )


def _entry(node: dict[str, Any]) -> Entry:
    parts = node["target"].removeprefix("torch.ops.").lstrip("_").split(".")
    op = ".".join(parts[:2]).removeprefix("aten.")
    args = {each["name"] or f"arg{index}": _argument(each["arg"]) for index, each in enumerate(node["inputs"])}
    outs = [args.pop(name) for name in list(args) if _OUT.fullmatch(name)]
    outputs = (x for each in _each(node["outputs"]) for x in (each if isinstance(each, list) else [each]))
    results = [x.name for x in outputs if isinstance(x, Name)]
    modules = serialised_modules(node["metadata"].get("nn_module_stack", ""))
    location = last_location(node["metadata"].get("stack_trace"))
    return Entry(op, "" if outs else "".join(parts[2:]), args, results, modules, outs, location)


def _argument(union: dict[str, Any]) -> Any:
    kind, content = _variant(union)
    return _DECODERS[kind](content) if kind in _DECODERS else content if kind in _PLAIN else str(content)


def _each(unions: Sequence[dict[str, Any]]) -> list[Any]:
    return [_argument(union) for union in unions]


def _tensor(content: dict[str, Any]) -> Name:
    return Name(content["name"])


_PLAIN = {f"as_{kind}" for kind in ("int", "ints", "int_lists", "float_lists", "bool", "bools", "string", "strings")}
_DECODERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(("as_sym_int", "as_sym_float", "as_sym_bool", "as_optional_tensor"), _argument),
    **dict.fromkeys(("as_sym_ints", "as_sym_floats", "as_sym_bools", "as_optional_tensors"), _each),
    **dict.fromkeys(("as_none", "as_layout"), lambda _: None),
    "as_name": Name,
    "as_tensor": _tensor,
    "as_tensors": lambda tensors: list(map(_tensor, tensors)),
    "as_nested_tensors": lambda lists: [list(map(_tensor, tensors)) for tensors in lists],
    "as_float": float,
    "as_floats": lambda numbers: list(map(float, numbers)),
    "as_complex": lambda parts: complex(float(parts["real"]), float(parts["imag"])),
    "as_expr": lambda expr: Formula(expr["expr_str"], expr.get("hint") and _argument(expr["hint"])),
    "as_scalar_type": lambda code: TorchName(_DTYPES.get(code, "unknown")),
    "as_memory_format": lambda code: TorchName(_MEMORY_FORMATS.get(code, "preserve_format")),
    "as_device": lambda device: device["type"],
    "as_graph": lambda content: _listing(content["graph"]),
}


class _Payloads:
    """Finds the weights and constants: raw files that a table lists, or before torch 2.9 two saved dicts."""

    def __init__(self, archive: Archive, network: str | None, trust: bool) -> None:
        self._archive, self._trust = archive, trust
        self._found: dict[str, tuple[Hashable, Callable[[], Array] | None]] = {}
        self._parts: dict[str, dict[str, RawTensor]] = {}
        self._unpickled = cache(self._unpickle)
        for kind, flat_name in (("weights", "state_dict"), ("constants", "constants")):
            table = f"data/{kind}/{network}_{kind}_config.json"
            saved = f"data/{kind}/{network}.pt" if network else f"serialized_{flat_name}.pt"
            if table in archive.sizes:
                for name, payload in json.loads(archive.read_graph(table))["config"].items():
                    self._add_listed(name, f"data/{kind}/{payload['path_name']}", payload)
            elif archive.sizes.get(saved):
                self._add_saved(saved)

    def find(self, name: str) -> tuple[Hashable, Callable[[], Array] | None]:
        """A key that tied weights share, and what fetches the values."""
        return self._found.get(name, (name, None))

    def parts(self, name: str) -> dict[str, Part]:
        """The plain tensors inside a weight that is a tensor subclass. They are read without running its pickle."""
        return {path: Part(raw.shape, raw.dtype, raw.array) for path, raw in self._parts.get(name, {}).items()}

    def _add_listed(self, name: str, member: str, payload: dict[str, Any]) -> None:
        if payload["use_pickle"]:
            self._found[name] = member, lambda: _array(self._unpickled(member))
            with suppress(GraphconvError):
                if isinstance(attributes := self._archive.nested(member).unpickle(), dict):
                    self._parts[name] = raw_tensors(attributes)
            return
        meta = payload["tensor_meta"]
        shape, dtype, strides = _each(meta["sizes"]), _DTYPES.get(meta["dtype"]), _each(meta["strides"])
        raw = RawTensor(self._archive, member, dtype, _argument(meta["storage_offset"]), tuple(shape), tuple(strides))
        has_values = member in self._archive.sizes and (self._archive.sizes[member] or 0 in raw.shape)
        self._found[name] = (raw[1:], raw.array) if has_values else (name, None)

    def _add_saved(self, member: str) -> None:
        saved = self._archive.nested(member).unpickle()
        for name, thing in (saved.entries if isinstance(saved, Record) else saved).items():
            if isinstance(thing, RawTensor):
                self._found[name] = (member, *thing[1:]), thing.array
            else:
                self._found[name] = name, partial(self._unpickled_entry, member, name)
                self._parts[name] = raw_tensors(thing) if isinstance(thing, dict) else {}

    def _unpickled_entry(self, member: str, name: str) -> Array:
        return _array(self._unpickled(member)[name])

    def _unpickle(self, member: str) -> Any:
        if not self._trust:
            raise GraphconvError("some weights of this .pt2 are pickled, and loading them could run code; pass --trust")
        torch = import_extra("torch", "torch", "a pickled weight")
        with reading(member):
            return torch.load(io.BytesIO(self._archive.read(member)), "cpu", weights_only=False)


def _array(tensor: Any) -> Array:
    from graphconv_torch.tensors import to_array

    return to_array(tensor)


def _sample_inputs(archive: Archive, member: str) -> list[Array]:
    """None at all if they were left out, or are more than tensors in plain containers."""
    try:
        return [raw.array() for raw in raw_tensors(archive.nested(member).unpickle()).values()]
    except (GraphconvError, *MALFORMED):
        return []
