"""The errors that graphconv raises on purpose."""

import importlib
from types import ModuleType


class GraphconvError(Exception):
    """Base of every deliberate error. The message names the cause and, where there is one, the next step."""


class ShapeError(GraphconvError):
    """The shapes that reach an op contradict each other or its attributes."""


class UnknownError(GraphconvError):
    """A rule lacks a fact that it needs. The op is still drawn, and the message says why it is uncounted."""


class NeedsShapesError(GraphconvError):
    """The source does not say what inputs it takes, and the user has not either."""


class UnusedOptionError(GraphconvError):
    """The source has no use for a loading option. Of two models, the other one may have."""

    def __init__(self, message: str, option: str = "") -> None:
        super().__init__(message)
        self.option = option


class OtherPathError(GraphconvError):
    """These inputs send a traced module along another path than the one that its graph holds."""


class FaultWarning(RuntimeWarning):
    """A rule of graphconv's own has a bug. The op is left uncounted, and the tests turn this into an error."""


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import a module that comes with an optional extra, or say which extra that is."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise GraphconvError(f"{purpose} needs the extra graphconv[{extra}] ({error})") from error
