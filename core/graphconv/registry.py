from graphconv.loading.registry import converter as converter
from graphconv.loading.registry import find as find
from graphconv.loading.registry import frameworks as frameworks
