"""Works out what a run has cost, from its CLI's own figures or else from its tokens.

The tokens are in the run's stdout or in its transcripts. Both grow as it works, so a run that is
killed is still charged, and one that passes its budget can be stopped.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, NamedTuple

from cruxd.agents.streams.reading import parse
from cruxd.agents.usage import Call, name_of
from cruxd.contract.result import Result, Window
from cruxd.host.runs.costs import prices
from cruxd.host.runs.folder import RunFolder, Spec
from cruxd.system import files

_CHUNK = 1 << 20
_LONGEST_LINE = 8 << 20
_MOST_CALLS = 100_000  # from one source. A worker can write these files, and so could flood them.
_MOST_MODELS = 8
_CLOCK_LAG = 0.002  # A transcript's times are cut to milliseconds.


class Spent(NamedTuple):
    """These are fields of `Outcome`, which says what each means."""

    cost_usd: float | None = None
    estimated: bool = False
    assumed_usd: float | None = None
    total_cost_usd: float | None = None
    model: str | None = None
    turns: int | None = None
    windows: tuple[Window, ...] = ()

    @property
    def charged(self) -> float:
        return self.cost_usd or self.assumed_usd or 0


def of_run(folder: RunFolder, spec: Spec, result: Result | None) -> Spent:
    """What a finished run cost. If its CLI said so, no file is read and no price is looked up."""
    said = result or Result(whole=False)
    if (total := said.total_cost_usd) is not None:
        spent = Spent(_share(total, spec), total_cost_usd=total, model=spec.model)
    else:
        spent = Tab(folder, spec, said.session_id).read_on()
    # No CLI counts a request that was under way when it was stopped, so even its own figure is low.
    cut_short = not (result and result.typed) or result.aborted
    return spent._replace(
        estimated=spent.estimated or (cut_short and spent.cost_usd is not None),
        model=said.model or spent.model,
        turns=spent.turns if said.turns is None else said.turns,
        windows=said.windows or spent.windows,
    )


def _share(total: float, spec: Spec) -> float:
    """A total below what was spent means that the agent CLI began to count afresh."""
    return round(total - spec.spent if total >= spec.spent else total, 9)


class _Source:
    """The calls that stdout, or the transcripts, have shown so far."""

    def __init__(self) -> None:
        self.offsets: dict[str, int] = {}  # by the file's name, as a transcript may move
        self.calls: dict[object, Call] = {}
        self.total: Call | None = None  # the whole conversation's, if no call has come since
        self.read = 0

    def add(self, call: Call) -> None:
        if call.sums == "conversation":
            self.total = call
        elif any(call.tokens) or call.usd:
            self.calls[call.id or self.read], self.total = call, None


class Tab:
    """Follows one run's spend. `read_on` blocks, and reads only what is new."""

    def __init__(self, folder: RunFolder, spec: Spec, session: str | None = None) -> None:
        self._folder, self._spec = folder, spec
        self._session = session or spec.session_id
        self._metering = spec.agent.metering
        self._printed, self._recorded = _Source(), _Source()
        self._windows: dict[str, Window] = {}
        self._models: dict[str | None, prices.Tiers] = {}

    def read_on(self) -> Spent:
        spec, stdout = self._spec, self._folder.file("stdout")
        if not self._metering:
            return Spent(model=spec.model)
        self._read(self._printed, stdout)
        if spec.transcripts and (session := self._session or self._find_session(stdout)):
            for path in self._metering.transcripts(Path(spec.transcripts), session):
                if not self._metering.finds_others or _belongs_to(session, path):
                    self._read(self._recorded, path)
        # Either may miss some: a transcript lacks side requests, and a stream its last tokens.
        sources = (self._recorded, self._printed)
        spent = max(map(self._sum, sources), key=lambda spent: spent.charged)
        calls = [c for c in (self._recorded.calls or self._printed.calls).values() if not c.sums]
        return spent._replace(
            model=spent.model or spec.model,
            turns=len(calls) or None,
            windows=tuple(self._windows.values()),
        )

    def _find_session(self, stdout: Path) -> str | None:
        reader = self._spec.agent.reader()
        with suppress(OSError), stdout.open("rb") as file:
            reader.feed(file.read(64 << 10))
        self._session = result.session_id if (result := reader.result()) else None
        return self._session

    def _read(self, source: _Source, path: Path) -> None:
        assert self._metering
        with suppress(OSError), files.open_plain(path) as file:
            file.seek(source.offsets.get(path.name, 0))
            for line in _lines_with(self._metering.mark, file):
                source.read += 1
                if source.read > _MOST_CALLS:
                    break
                for found in self._metering.read(parse(line)[0]):
                    if isinstance(found, Window):
                        self._windows[found.name] = found
                    elif not found.at or found.at >= self._spec.at - _CLOCK_LAG:
                        source.add(found)  # The others belong to the conversation's earlier runs.
            source.offsets[path.name] = file.tell()

    def _sum(self, source: _Source) -> Spent:
        spec, total = self._spec, source.total
        spent = self._priced(list(source.calls.values()))
        if total and total.usd is not None and source.calls:
            return Spent(_share(total.usd, spec), total_cost_usd=total.usd, model=spent.model)
        if total and total.usd is None and not self._recorded.calls:
            spent = self._priced([total])
            if spent.cost_usd is not None:
                usd = spent.cost_usd
                return spent._replace(cost_usd=_share(usd, spec), total_cost_usd=usd)
        return spent

    def _priced(self, calls: list[Call]) -> Spent:
        if not calls:
            return Spent()
        usd, unknown = 0.0, False
        for call in calls:
            tiers = [] if call.usd is not None else self._tiers(call.model or self._spec.model)
            unknown |= call.usd is None and not tiers
            usd += call.usd or prices.usd(
                tiers or prices.ASSUMED, call.tokens, one_request=not call.sums
            )
        model = name_of(max(calls, key=lambda call: sum(call.tokens)).model)
        if unknown:
            return Spent(assumed_usd=round(usd, 9), model=model)
        return Spent(round(usd, 9), any(call.usd is None for call in calls), model=model)

    def _tiers(self, model: str | None) -> prices.Tiers:
        if model not in self._models and len(self._models) < _MOST_MODELS:
            self._models[model] = prices.of(model)
        return self._models.get(model, [])


def _belongs_to(session: str, path: Path) -> bool:
    with suppress(OSError), files.open_plain(path) as file:
        return session in path.name or session.encode() in file.read(512)
    return False


def _lines_with(mark: bytes, file: IO[bytes]) -> Iterator[bytes]:
    """The whole lines that hold the mark. The file is left at the start of an unfinished line."""
    rest, size = b"", os.fstat(file.fileno()).st_size
    while file.tell() < size and (chunk := file.read(_CHUNK)):
        data, at = rest + chunk, 0
        end = data.rfind(b"\n") + 1
        while (found := data.find(mark, at, end)) >= 0:
            start, at = data.rfind(b"\n", 0, found) + 1, data.index(b"\n", found)
            yield data[start:at]
        rest = data[end:] if len(data) - end < _LONGEST_LINE else b""
    file.seek(-len(rest), os.SEEK_CUR)
