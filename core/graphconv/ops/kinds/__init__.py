"""One module per family of kinds. Each adds its kinds to the table as it is imported."""

import importlib
import pkgutil

for _family in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_family.name)
