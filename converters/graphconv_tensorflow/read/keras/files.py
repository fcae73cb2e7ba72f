"""The files that hold a Keras model: `.keras`, the same as a folder, `.h5`, and the JSON of `model.to_json()`."""

import re
from pathlib import Path
from typing import Any, NamedTuple

from graphconv.convert import GraphconvError
from graphconv.convert.readers import archives, hdf5
from graphconv.convert.readers.content import mapped
from graphconv_tensorflow.read.keras.config import parse_json, read_model
from graphconv_tensorflow.read.keras.model import Layer, Release
from graphconv_tensorflow.read.keras.weights import attach_weights

CONFIG, METADATA, WEIGHTS = "config.json", "metadata.json", "model.weights.h5"


class KerasModel(NamedTuple):
    model: Layer
    release: Release
    """That of the Keras that saved it, on which the meaning of some settings depends."""
    has_weights: bool = True


def release_of(version: Any) -> Release:
    """The first two numbers of a version such as `2.2.4-tf`. A file that names none is taken for Keras 3.0."""
    found = re.match(r"(\d{1,3})\.(\d{0,3})", version.decode("latin-1") if isinstance(version, bytes) else str(version))
    return Release(int(found[1]), int(found[2] or 0)) if found else Release(3, 0)


def read_keras(source: Path | bytes, weights_file: Path | None) -> KerasModel:
    """`source` is a file, or else the JSON of a model."""
    entry, version, weights = _parts(source) if isinstance(source, Path) else _json_parts(source)
    model, release = read_model(entry), release_of(version)
    if weights_file:
        weights = mapped(weights_file)
        if weights[:4] == archives.MAGIC:
            weights = archives.Archive(weights).view(WEIGHTS)
        if weights[:4] != hdf5.MAGIC:
            raise GraphconvError(f"{weights_file.name} is no HDF5 file, so it holds no Keras weights")
    if weights is not None:
        attach_weights(model, weights, release)
    return KerasModel(model, release, has_weights=weights is not None)


def _parts(path: Path) -> tuple[Any, Any, memoryview | None]:
    """The configuration, the version of Keras and the HDF5 file of the weights."""
    if path.is_dir():
        weights = mapped(path / WEIGHTS) if (path / WEIGHTS).is_file() else None
        return parse_json((path / CONFIG).read_bytes()), _version(parse_json((path / METADATA).read_bytes())), weights
    content = mapped(path)
    if content[:4] == archives.MAGIC:
        archive = archives.Archive(content)
        weights = archive.view(WEIGHTS) if WEIGHTS in archive.members else None
        return parse_json(archive.read_graph(CONFIG)), _version(parse_json(archive.read_graph(METADATA))), weights
    if content[:4] == hdf5.MAGIC:
        with hdf5.opened(content) as file:
            text, version = file.attrs["model_config"], file.attrs.get("keras_version", "2.")
            return parse_json(text if isinstance(text, str) else bytes(text)), version, content
    return _json_parts(bytes(content))


def _json_parts(text: bytes) -> tuple[Any, Any, None]:
    entry = parse_json(text)
    return entry, _version(entry), None


def _version(metadata: Any) -> Any:
    return metadata.get("keras_version") if isinstance(metadata, dict) else None
