"""The table of TFLite's ops. A rule leaves quantisation and the fused activation to `lowering`."""

from graphconv.convert import OpTable

_HINTS = """asymmetric_quantize_inputs quantized_bias_type pot_scale_int16 depth_multiplier values_count in_data_type
out_data_type validate_indices seed seed2"""

OPS = OpTable(without_effect=_HINTS.split())
