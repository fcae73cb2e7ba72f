"""The names under which onnxruntime knows a net's ops."""

from urllib.parse import quote

from graphconv_onnx.read.model import Body, Op


def node_name(op: Op) -> str:
    """An op is named after its first result. Its own name may be missing, or that of another op too."""
    return quote(next(filter(None, op.outputs), ""), safe="/: ")


def output_copies(body: Body) -> list[Op]:
    """An Identity for each output of a subgraph, which may not return an outer value or a stored one itself."""
    return [Op("Identity", [info.name], [f"{info.name}:{id(body)}:{port}"]) for port, info in enumerate(body.outputs)]
