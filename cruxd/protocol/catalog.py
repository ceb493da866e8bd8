"""Every operation in this package, for the MCP tools and the API reference."""

import importlib
import pkgutil

from cruxd import protocol
from cruxd.protocol.base import Operation


def operations() -> list[type[Operation]]:
    """Module by module, in the order in which they are written."""
    names = (f"{protocol.__name__}.{info.name}" for info in pkgutil.iter_modules(protocol.__path__))
    return [
        member
        for name in names
        for member in vars(importlib.import_module(name)).values()
        if isinstance(member, type) and issubclass(member, Operation)
        if member.__module__ == name and hasattr(member, "route")
    ]
