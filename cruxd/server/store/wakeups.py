"""Who is waiting on which topic in this process, and waking them.

A topic wakes all its watchers at once. Those that compete for what it announces, as hosts do for a
queued run, `line_up` instead: each is woken when the one before has had its look, until one of
them finds nothing left and calls `dismiss`. So a run costs a few looks, however many hosts wait.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from cruxd.system.bell import Bell

_EVERYTHING = "*"


class _Topic:
    def __init__(self) -> None:
        self.watchers: set[Listener] = set()
        self.line: dict[Listener, None] = {}  # in order of arrival
        self.owed: dict[Listener, None] = {}  # those in line that have yet to see the last ring
        self.looking: Listener | None = None

    def ring(self) -> None:
        for listener in self.watchers:
            listener.ring()
        self.owed |= self.line
        self.call_next()

    def call_next(self) -> None:
        if self.owed and not self.looking:
            self.looking = next(iter(self.owed))
            del self.owed[self.looking]
            self.looking.ring()

    def has_looked(self, listener: "Listener") -> None:
        if self.looking is listener:
            self.looking = None
            self.call_next()


class Listener(Bell):
    """Rings when a transaction commits that rang one of the topics it watches."""

    def __init__(self, topics: dict[str, _Topic]) -> None:
        super().__init__()
        self._all = topics
        self._closed = False  # a transaction may outlive the request that began it
        self.topics: dict[str, _Topic] = {}

    def watch(self, name: str) -> None:
        if not self._closed:
            self._join(name).watchers.add(self)

    def line_up(self, name: str) -> None:
        if not self._closed:
            self._join(name).line[self] = None

    def _join(self, name: str) -> _Topic:
        topic = self.topics[name] = self._all.get(name) or self._all.setdefault(name, _Topic())
        return topic

    async def wait(self, timeout: float | None = None) -> bool:
        if not self._rung:
            for topic in self.topics.values():
                topic.has_looked(self)
        return await super().wait(timeout)

    def close(self) -> None:
        self._closed = True
        for name, topic in self.topics.items():
            topic.watchers.discard(self)
            topic.line.pop(self, None)
            topic.owed.pop(self, None)
            topic.has_looked(self)
            if not (topic.watchers or topic.line):
                del self._all[name]
        self.topics = {}


class Wakeups:
    def __init__(self) -> None:
        self._topics: dict[str, _Topic] = {}
        self._rung_since: dict[object, set[str]] = {}

    @contextmanager
    def listening(self) -> Iterator[Listener]:
        listener = Listener(self._topics)
        try:
            yield listener
        finally:
            listener.close()

    @contextmanager
    def catching_up(self, listener: Listener) -> Iterator[None]:
        """Rings a listener for topics that were rung in this block, before it watched them."""
        block = object()
        rung = self._rung_since[block] = set()
        try:
            yield
        finally:
            del self._rung_since[block]
            if _EVERYTHING in rung or not rung.isdisjoint(listener.topics):
                listener.ring()

    def wake(self, names: Collection[str]) -> None:
        for rung in self._rung_since.values():
            rung.update(names)
        for name in names:
            if topic := self._topics.get(name):
                topic.ring()

    def wake_everyone(self) -> None:
        self.wake([_EVERYTHING, *self._topics])

    def dismiss(self, name: str) -> None:
        if topic := self._topics.get(name):
            topic.owed.clear()
