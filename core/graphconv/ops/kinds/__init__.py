"""One module per family of kinds. Each adds its kinds to the table as it is imported."""

import importlib
import pkgutil

for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")
