"""What a converter is made of: the interface, the loading options and the builder."""

from graphconv.convert.base import Converter
from graphconv.convert.builder import GraphBuilder, Meaning
from graphconv.convert.options import InputSpec, LoadOptions
from graphconv.convert.ordering import in_data_flow_order

__all__ = ["Converter", "GraphBuilder", "InputSpec", "LoadOptions", "Meaning", "in_data_flow_order"]
