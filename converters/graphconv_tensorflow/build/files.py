"""Builds the graph of a file. Each format imports only what it needs, which keeps a report on a Keras file quick."""

from collections.abc import Callable
from pathlib import Path

from graphconv.convert import Graph, LoadOptions
from graphconv.convert.readers.content import mapped
from graphconv_tensorflow.read.formats import SAVED_MODEL_FILE, Format


def from_file(path: Path, found: Format, options: LoadOptions) -> Graph:
    options.refuse("train", "class_args", why="a file is read as it was saved")
    return _READERS.get(found, _graph_def)(path, found, options)


def _keras(path: Path, _found: Format, options: LoadOptions) -> Graph:
    from graphconv_tensorflow.build.models import build_keras
    from graphconv_tensorflow.read.keras.files import read_keras

    options.refuse("network", why="a Keras file holds one model")
    keras = read_keras(path, options.weights)
    graph = build_keras(keras, options) if keras.model.is_model or not options.trust else None
    if graph is None or (options.trust and keras.has_weights and not all(node.runs for node in graph.nodes)):
        from graphconv_tensorflow.build.live import from_object
        from graphconv_tensorflow.read.live import load_with_keras

        graph = from_object(load_with_keras(path, keras.release, options.weights), options.without("weights"))
        graph.title = ""
    if path.is_dir():
        graph.source.files = tuple(each for each in path.iterdir() if each.is_file())
    return graph


def _events(path: Path, found: Format, options: LoadOptions) -> Graph:
    """A Keras model comes before a graph of ops, which would lack the shapes of its variables."""
    from graphconv_tensorflow.build.models import build_keras
    from graphconv_tensorflow.read.graph_def.files import event_model
    from graphconv_tensorflow.read.keras.files import read_keras

    if model := event_model(mapped(path)):
        options.refuse("network", why="the file's last model is read")
        return build_keras(read_keras(model, options.weights), options)
    return _graph_def(path, found, options)


def _tflite(path: Path, _found: Format, options: LoadOptions) -> Graph:
    from graphconv_tensorflow.build.nets import build_net
    from graphconv_tensorflow.read.tflite.decoding import read_tflite
    from graphconv_tensorflow.run import litert

    options.refuse("weights", why="a TFLite file holds its own weights")
    net, subgraph = read_tflite(mapped(path), options)
    graph, ops = build_net(net, options)
    if subgraph == 0 and litert.should_run(graph, net, ops):
        graph.source.run = litert.LiteRt(path, net, ops)
    return graph


def _graph_def(path: Path, found: Format, options: LoadOptions) -> Graph:
    from graphconv_tensorflow.build.nets import build_net
    from graphconv_tensorflow.read.graph_def import files, nets, protos, saved_model

    options.refuse("weights", why="a TensorFlow graph holds its weights, or has them beside it")
    if found is Format.SAVED_MODEL:
        file = path / SAVED_MODEL_FILE if path.is_dir() else path
        graph = build_net(saved_model.read_saved_model(file, options), options)[0]
        graph.source.files = (file, *file.parent.glob("variables/variables.*"))
        return graph
    if found is Format.META_GRAPH:
        proto, meta = files.decode_meta_graph(mapped(path))
        return build_net(saved_model.read_meta_graph(proto, meta, path.with_suffix(""), options), options)[0]
    options.refuse("network", why="the file holds one graph")
    decoders = {
        Format.GRAPH_DEF: protos.decode_graph,
        Format.TEXT_GRAPH_DEF: files.text_graph,
        Format.EVENTS: files.event_graph,
    }
    return build_net(nets.read_graph(decoders[found](mapped(path))), options)[0]


_READERS: dict[Format, Callable[[Path, Format, LoadOptions], Graph]] = {
    Format.KERAS: _keras,
    Format.EVENTS: _events,
    Format.TFLITE: _tflite,
}
