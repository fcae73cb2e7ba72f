from graphconv.loading.pairs import load_pair as load_pair
from graphconv.loading.shapes import match_shapes as match_shapes
