"""Functions of the matrices in the last two axes."""

import numpy as np

from graphconv.ops.kind import Cost, Kind, define, same_type

define(
    Kind(
        "inverse",
        "The inverse of each matrix.",
        inputs=["x"],
        shape=same_type,
        cost=lambda out, x: Cost(0, 2 * out.size * x.dims[-1]),
        run=np.linalg.inv,
    )
)
