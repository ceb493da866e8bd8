"""Ways to break cruxd on purpose, to show that the crash test notices."""

from cruxd.host.link import Link
from cruxd.host.messages.inbox import Hearing
from cruxd.host.runs.ending import stopping
from cruxd.host.runs.ending.tombstones import Tombstones
from cruxd.host.runs.folder import RunFolder
from cruxd.host.runs.starting import keeper
from cruxd.host.runs.supervisor import Supervisor


def no_exit_file():
    """The keeper does not write the exit status."""
    script = keeper.script
    keeper.script = lambda launch: script(launch).replace("1<>exit", ">/dev/null")


def no_adoption():
    """Recovery takes every run that it finds for one that was never launched."""

    async def adopt(*_):
        return None

    Supervisor.adopt = adopt


def no_outbox():
    """An outcome is only in memory while it is posted."""
    deliver = Link.deliver

    async def from_memory(link, folder, outcome):
        folder.discard()
        await deliver(link, folder, outcome)

    Link.deliver = from_memory


def no_sweep():
    """What a worker leaves behind lives on."""

    async def sweep(*_, **__):
        return None

    stopping.sweep = sweep


def no_tombstone():
    """The verdict is not told that a death was asked for."""
    Tombstones.settle = lambda _self, _item, _run, save: save(None)
    RunFolder.stopped = lambda _self: None


def no_receipt():
    """A message counts as heard as soon as it is in the worker's inbox."""

    def at_end(hearing, reported):
        return tuple(int(path.name[:12]) for path in hearing._folder.path.glob("inbox/0*"))

    Hearing.at_end = at_end


SABOTAGES = {
    sabotage.__name__.replace("_", "-"): sabotage
    for sabotage in (no_exit_file, no_adoption, no_outbox, no_sweep, no_tombstone, no_receipt)
}
