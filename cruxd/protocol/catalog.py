"""Every operation, feature by feature, for the MCP tools and the API reference."""

from types import ModuleType

from cruxd.protocol.accounts import callers
from cruxd.protocol.accounts import operations as accounts
from cruxd.protocol.base import Operation
from cruxd.protocol.branches import diffs, garbage, merging
from cruxd.protocol.changes import operations as changes
from cruxd.protocol.checks import operations as checks
from cruxd.protocol.forges import operations as forges
from cruxd.protocol.hosts import operations as hosts
from cruxd.protocol.hosts import polling
from cruxd.protocol.leads import operations as leads
from cruxd.protocol.messages import operations as messages
from cruxd.protocol.runs import batches, digest, live, logs
from cruxd.protocol.runs import operations as runs
from cruxd.protocol.sandbox import operations as sandbox
from cruxd.protocol.schedules import operations as schedules
from cruxd.protocol.takeovers import operations as takeovers
from cruxd.protocol.threads import operations as threads
from cruxd.protocol.web import operations as web

FEATURES: dict[str, tuple[ModuleType, ...]] = {
    "threads": (threads,),
    "messages": (messages,),
    "takeovers": (takeovers,),
    "runs": (runs, batches, live, logs, digest),
    "sandbox": (sandbox,),
    "branches": (merging, garbage, diffs),
    "checks": (checks,),
    "forges": (forges,),
    "schedules": (schedules,),
    "hosts": (hosts, polling),
    "leads": (leads,),
    "changes": (changes,),
    "accounts": (accounts, callers),
    "web": (web,),
}


def operations(*features: str) -> list[type[Operation]]:
    """Those of the given features, or of all, in the order in which they are written."""
    return [
        member
        for feature in features or FEATURES
        for module in FEATURES[feature]
        for member in vars(module).values()
        if isinstance(member, type) and issubclass(member, Operation)
        if member.__module__ == module.__name__ and hasattr(member, "route")
    ]
