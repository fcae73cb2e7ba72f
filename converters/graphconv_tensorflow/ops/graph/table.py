"""The table of TensorFlow's ops."""

from graphconv.convert import OpTable

_TYPES = """T Tidx Tshape Tperm Tpaddings Tdim Tlen Tmultiples Tindices Tparams Taxis Tblock_shape Tcrops Tshift Index
Tin Tout Ta Tb Tcomplex Treal Tk T_threshold TI U N SrcT index_type shape_type Tsegmentids Tnumsegments Tindex
Tlabels"""
_HINTS = """use_cudnn_on_gpu grad_a grad_b grad_x grad_y validate_indices bad_indices_policy incompatible_shape_error
message seed seed2 Truncate exponential_avg_factor sorted"""

OPS = OpTable(without_effect=[*_TYPES.split(), *_HINTS.split()])
