"""Shows nets in Google's Model Explorer. As its extension (`--extensions=graphconv.explorer`), reads them for it."""

from graphconv.explorer.server import ModelExplorerServer, SingletonModelExplorerServer
from graphconv.explorer.viewing import view

__all__ = ["ModelExplorerServer", "SingletonModelExplorerServer", "view"]
