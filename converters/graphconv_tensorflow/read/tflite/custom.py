"""The options of the custom ops that have a rule."""

import struct
from typing import Any

from graphconv.convert.readers.content import damaged

FLEX = "Flex"
"""A TensorFlow op that TFLite lacks has this before its name."""


def custom_options(op: str, encoded: bytes) -> dict[str, Any]:
    if op == "Convolution2DTransposeBias":  # MediaPipe writes a C struct
        padding, stride_w, stride_h = struct.unpack_from("<3i", encoded)
        return {"padding": "SAME" if padding == 1 else "VALID", "stride_w": stride_w, "stride_h": stride_h}
    if op.startswith(FLEX) and encoded:
        return _node_attributes(encoded)
    return {}


def _node_attributes(encoded: bytes) -> dict[str, Any]:
    """The options are a FlexBuffer of two strings: the op's name and its NodeDef."""
    from flatbuffers import flexbuffers
    from tensorboard.compat.proto.node_def_pb2 import NodeDef

    from graphconv_tensorflow.read.graph_def import protos

    strings = flexbuffers.GetRoot(encoded).AsVector
    if len(strings) != 2:
        raise damaged("a TensorFlow op in it lacks its attributes")
    return dict(protos.attributes(protos.parse(NodeDef, strings[1].AsStringBytes)))
