"""Floods of output in the shapes that cost a reader most, each with a result somewhere inside."""

import time

import anyio

from cruxd.agents.registry import named
from cruxd.host.runs.output import Output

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


async def read(path):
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
        with Output(path, named("claude")) as output:
            await output.finish()
            result = await anyio.to_thread.run_sync(output.reader.result)
        tasks.cancel_scope.cancel()
    return result, time.perf_counter() - began, stall


def measure(scratch, size=100_000_000):
    rows, path = [], scratch / "stdout"
    for name, unit in SHAPES.items():
        half = unit * (size // 2 // len(unit))
        path.write_bytes(half + RESULT + half)
        result, seconds, stall = anyio.run(read, path)
        assert result.report == "Done.", name
        rows.append([name, size / seconds / 1e6, stall * 1000])
    return ["A flood of 100 MB", "MB/s", "Longest stall of the event loop, ms"], rows
