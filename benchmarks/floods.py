"""Floods of output in the shapes that cost a reader most, each with a result somewhere inside."""

import time

import anyio

from benchmarks.detecting import OTHER_CLIS, work_of
from cruxd.agents.registry import named
from cruxd.host.runs.following.output import Output

RESULT = b'\n{"type":"result","subtype":"success","is_error":false,"result":"Done."}\n'
SHAPES = {
    "Short lines": b"y\n",
    "Empty lines": b"\n",
    "Indented lines": b" \n",
    "Small objects": b'{"a":1}\n',
    "Objects on one line": b'{"a":1}',
    "Broken objects": b'{"a":\n',
    "System events": b'{"type":"system","subtype":"status"}\n',
    "Turn events": b'{"type":"user"}\n',
    "Opening braces": b"{",
    "Nested keys": b'{"a":',
    "Quotes": b'"',
    "Backslashes": b"\\",
    "Progress bars": b"\x1b[2K\r42%",
    "Every byte": bytes(range(256)),
}
# Each of these is one valid value: what opens it, what is repeated, and what closes it.
_VALUES = {
    "One huge string": (b'{"type":"user","x":"', b"y", b'"}' + RESULT),
    "A huge array of events": (b"[", b'{"type":"user","n":[1]},', RESULT.strip() + b"]"),
    "Decoys in one event": (b'{"x":[', b'{"type":"result","result":"decoy"},', b"0]}" + RESULT),
}
_FOR_OTHER_CLIS = {
    "short lines": b"y\n",
    "small objects": b'{"a":1}\n',
    "decoys": b'{"x":{"type":"result"},"y":{"type":"text"},"z":{"type":"turn.failed"}}\n',
    "one line": b"y",
}
_SIZE = 50_000_000


async def read(path, cli="claude"):
    """The result in a file, the seconds that reading took, and the event loop's longest stall."""
    stall = 0

    async def tick():
        nonlocal stall
        while True:
            before = time.perf_counter()
            await anyio.sleep(0.001)
            stall = max(stall, time.perf_counter() - before)

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(tick)
        began = time.perf_counter()
        with Output(path, named(cli)) as output:
            await output.finish()
            result = await anyio.to_thread.run_sync(output.reader.result)
        tasks.cancel_scope.cancel()
    return result, time.perf_counter() - began, stall


def _floods():
    """Each flood's name, its CLI, its bytes, and words from the report that must be found."""
    for name, unit in SHAPES.items():
        half = unit * (_SIZE // 2 // len(unit))
        yield name, "claude", half + RESULT + half, "Done."
    for name, (opening, unit, ending) in _VALUES.items():
        yield name, "claude", opening + unit * (_SIZE // len(unit)) + ending, "Done."
    for cli in OTHER_CLIS:
        opening, _, ending = work_of(cli)
        for name, unit in _FOR_OTHER_CLIS.items():
            data = opening + unit * (_SIZE // len(unit)) + b"\n" + ending
            yield f"{cli}: {name}", cli, data, "**Fixed**"


def measure(scratch):
    path = scratch / "stdout"
    for name, cli, data, words in _floods():
        path.write_bytes(data)
        result, seconds, stall = anyio.run(read, path, cli)
        assert words in result.report, name
        yield name, len(data) / seconds / 1e6, stall * 1000
