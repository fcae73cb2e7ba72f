from graphconv.convert.options import array_specs as array_specs
from graphconv.loading.running import execute as execute
from graphconv.loading.running import prepare as prepare
from graphconv.ops.seeded import seeded_inputs as seeded_inputs
