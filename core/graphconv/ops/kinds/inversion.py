"""The inverse of each matrix in the last two axes, at about 2 n^3 flops a matrix."""

import numpy as np

from graphconv.ops.kind import Cost, Kind, define, same_type

define(Kind("inverse", same_type, lambda out, x: Cost(0, 2 * out.size * x.dims[-1]), np.linalg.inv))
