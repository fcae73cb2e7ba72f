"""Gives each layer of a model its weights from an HDF5 file, without reading their values.

A `.keras` file keeps them under a path that follows from the layer's class and place. An `.h5` file has one list
for each layer of the outermost model.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from graphconv.convert import GraphconvError, Role, TensorType
from graphconv.convert.readers import hdf5
from graphconv.convert.readers.content import damaged
from graphconv_tensorflow.read.keras.model import Layer, Release
from graphconv_tensorflow.read.keras.slots import fill, slots_of
from graphconv_tensorflow.read.model import Tensor

_FIRST_FOLDER = "_layer_checkpoint_dependencies"
"""Keras 2.12 and 2.13 keep the layers under this name, and count each layer with weights twice."""


def attach_weights(model: Layer, content: memoryview, release: Release) -> None:
    tensors, lists = _contents(content)
    root = next((path for path in ("model_weights", "") if (path, "layer_names") in lists), None)
    if root is None:
        _attach_by_path(model, tensors)
        _share_weights(model)
        return
    stored = {}
    for name in lists[root, "layer_names"]:
        folder = f"{root}/{name}".lstrip("/")
        names = lists.get((folder, "weight_names"), [])
        if absent := [each for each in names if f"{folder}/{each}" not in tensors]:
            raise damaged(f"the weight {absent[0]} of {name} is missing")
        stored[name] = [replace(tensors[f"{folder}/{each}"], name=each) for each in names]
    _attach_lists(model, stored, release)


def _contents(content: memoryview) -> tuple[dict[str, Tensor], dict[tuple[str, str], list[str]]]:
    """Each dataset by its path, and each list of names by the path of its group and its own name."""
    import h5py

    tensors: dict[str, Tensor] = {}
    lists: dict[tuple[str, str], list[str]] = {}

    def visit(path: Any, member: Any) -> None:
        if not isinstance(path, str):
            raise damaged("a name in it is no text")
        if isinstance(member, h5py.Dataset) and member.shape is not None:
            declared = TensorType(member.shape, hdf5.dtype_of(member))
            tensors[path] = Tensor(path, declared, partial(hdf5.read_dataset, content, path))
        elif is_listed:
            for name in ("layer_names", "weight_names"):
                if (names := _names(member.attrs, name)) is not None:
                    lists[path, name] = names

    with hdf5.opened(content) as file:
        is_listed = "vars" not in list(file)
        visit("", file)
        file.visititems(visit)
    return tensors, lists


def _names(attributes: Any, name: str) -> list[str] | None:
    """A long list is split over several attributes, which are numbered."""
    keys = [name] if name in attributes else []
    while name not in attributes and f"{name}{len(keys)}" in attributes:
        keys.append(f"{name}{len(keys)}")
    if not keys:
        return None
    names = [each for key in keys for each in attributes[key]]
    return [each.decode("utf-8", "replace") if isinstance(each, bytes) else str(each) for each in names]


def _attach_by_path(model: Layer, tensors: Mapping[str, Tensor]) -> None:
    folders: defaultdict[str, list[Tensor]] = defaultdict(list)
    for path, tensor in sorted(tensors.items(), key=lambda item: (len(item[0]), item[0])):  # `vars/9` before `vars/10`
        folder, found, _ = f"/{_plain_path(path)}".rpartition("/vars/")
        if found:
            folders[folder].append(tensor)
    below: defaultdict[str, list[str]] = defaultdict(list)
    for folder in folders:
        for end in re.finditer(r"(?<=.)(?=/|$)", folder):
            below[folder[: end.start()]].append(folder)
    for path, layer in _leaves(model, ""):
        if slots := slots_of(layer):
            own = dict.fromkeys(f"{path}/{slot.folder}".rstrip("/") for slot in slots)
            fill(layer, [tensor for folder in own for tensor in folders.get(folder, ())])
        else:
            found_below = [tensor for folder in below[path] for tensor in folders[folder]]
            fill(layer, [replace(x, name=_plain_path(x.name)[len(path) :].replace("vars/", "")) for x in found_below])


def _share_weights(model: Layer) -> None:
    """A layer that several nested models hold is saved in only one of them, and has the same name in all."""
    namesakes: defaultdict[tuple[str, str], list[Layer]] = defaultdict(list)
    for _, layer in _leaves(model, ""):
        namesakes[layer.kind, layer.name].append(layer)
    for layers in namesakes.values():
        saved = [layer for layer in layers if layer.weights]
        for layer in layers if len(saved) == 1 else ():
            layer.weights, layer.has_odd_weights = saved[0].weights, saved[0].has_odd_weights


def _plain_path(path: str) -> str:
    """Some releases write a backslash on Windows, or an underscore before the name of a sublayer."""
    path = re.sub(rf"{_FIRST_FOLDER}[/\\](\w+?)(?:_(\d+))?(?=[/\\])", _counted_once, path)
    return re.sub(r"[/\\]_?", "/", path)


def _counted_once(match: re.Match[str]) -> str:
    return f"layers/{match[1]}_{int(match[2]) // 2}" if match[2] else f"layers/{match[1]}"


def _leaves(layer: Layer, path: str) -> Iterator[tuple[str, Layer]]:
    if not layer.children:
        yield path, layer
    for name, child in layer.children.items():
        yield from _leaves(child, f"{path}/{name}")


def _attach_lists(model: Layer, stored: Mapping[str, Sequence[Tensor]], release: Release) -> None:
    """Layers are found by name. In a file of weights alone they may have other names, and then go by order."""
    layers = list(model.children.values())
    weighted = [layer for layer in layers if any(map(slots_of, layer.family()))]
    if not all(layer.name in stored for layer in weighted):
        lists = list(filter(None, stored.values()))
        if len(lists) != len(weighted):
            raise GraphconvError(f"the model has {len(weighted)} layers with weights, but the file has {len(lists)}")
        stored = {layer.name: tensors for layer, tensors in zip(weighted, lists, strict=True)}
    for layer in layers:
        _distribute(layer, stored.get(layer.name, ()), release)


def _distribute(layer: Layer, tensors: Sequence[Tensor], release: Release) -> None:
    """Share out the list of a layer that may hold others: all its trainable weights, and then all the rest.

    Nothing says how many weights a custom layer has, so it takes those whose names hold its own.
    """
    if not layer.children:
        fill(layer, tensors)
        return
    inner = [each for each in layer.family() if not each.children]
    by_layer: dict[Layer, list[Tensor]] = {each: [] for each in inner}
    unknown = {each.name: each for each in inner if not slots_of(each)}
    rest: list[Tensor] = []
    for tensor in tensors:
        owner = next((unknown[part] for part in tensor.name.split("/")[:-1] if part in unknown), None)
        (by_layer[owner] if owner else rest).append(tensor)
    places = _in_saved_order(layer, release)
    if len(rest) != len(places) and not any(each.config.get("stateful") for each in layer.family()):
        layer.children = {}
        fill(layer, tensors)
        return
    for place, tensor in zip(places, rest, strict=False):
        by_layer[place].append(tensor)
    for each, own in by_layer.items():
        fill(each, own)


def _in_saved_order(layer: Layer, release: Release) -> list[Layer]:
    """The owner of each weight in a layer's list. Keras 3 does not sort the weights of a frozen model."""
    if release.major < 3:
        trained, rest = _owners(layer)
        return trained + rest
    slots = [(each, slot) for each in layer.family() for slot in slots_of(each)]
    if layer.is_trainable:
        slots.sort(key=lambda pair: not (pair[0].is_trainable and pair[1].role is Role.PARAMETER))
    return [each for each, _ in slots]


def _owners(layer: Layer) -> tuple[list[Layer], list[Layer]]:
    """The owner of each trainable weight within a layer, and of each other weight, in Keras 2's order."""
    slots = slots_of(layer)
    trained = [layer for slot in slots if slot.role is Role.PARAMETER]
    rest = [layer for slot in slots if slot.role is not Role.PARAMETER]
    for child in layer.children.values():
        inner_trained, inner_rest = _owners(child)
        trained += inner_trained
        rest += inner_rest
    return (trained, rest) if layer.is_trainable else ([], trained + rest)
