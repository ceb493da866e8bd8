"""Finding the result in a worker's output: beside claude-agent-sdk, and on awkward inputs."""

import json
import re
import subprocess
import sys
import time
from pathlib import Path

import anyio

CAPTURE = Path(__file__).parents[1] / "tests/captures/stream-bash/stdout"
OTHERS = Path(__file__).parents[1] / "tests/captures-other-clis"
PRINTED = 'if x == {"a": [1]}: print("é")\n'
FLOODS = {
    "Short lines": b"y\n",
    "Tiny objects": b'{"a":1}\n',
    "Decoys": b'{"x":{"type":"result"},"y":{"type":"text"},"z":{"type":"turn.failed"}}\n',
    "One line": b"y" * 1000,
}
RESULT = b'{"type":"result","subtype":"success","is_error":false,"result":"Done."}\n'
DECOY = b'{"type":"result","result":"decoy"},'
# It answers the SDK's handshake, and then prints the stream.
FAKE_CLAUDE = """\
#!{python}
import json, os, sys
if "-v" in sys.argv or "--version" in sys.argv:
    sys.exit(print("2.1.358 (Claude Code)"))
asked = json.loads(sys.stdin.readline())["request_id"]
reply = {{"subtype": "success", "request_id": asked, "response": {{}}}}
print(json.dumps({{"type": "control_response", "response": reply}}), flush=True)
sys.stdin.readline()
os.execlp("cat", "cat", {stream!r})
"""
SHAPES = {
    "One huge line": (10_000_000, lambda n: b'{"type":"user","x":"' + b"y" * n + b'"}\n' + RESULT),
    "A huge array": (100_000, lambda n: b"[" + b'{"type":"user","n":[1]},' * n + RESULT + b"]"),
    "Deep nesting": (100_000, lambda n: b'{"x":' + b"[" * n + b"]" * n + b"}\n" + RESULT),
    "A million decoys": (100_000, lambda n: b'{"x":[' + DECOY * n + b"0]}\n" + RESULT),
    "One byte at a time": (50_000, lambda n: b'{"type":"user","x":"' + b"y" * n + b'"}\n' + RESULT),
}


def write_stream(path, size):
    """The events of a real capture, over and over, with tool output of 100 B to 30 KB."""
    first, *events, last = CAPTURE.read_bytes().splitlines(keepends=True)
    output = json.loads(next(event for event in events if event.startswith(b'{"type":"user"')))
    for lines in (3, 30, 100, 900):
        output["message"]["content"][0]["content"] = PRINTED * lines
        events.append(json.dumps(output, separators=(",", ":")).encode() + b"\n")
    with path.open("wb") as file:
        file.write(first)
        while file.tell() < size:
            file.writelines(events)
        file.write(last)


async def _cruxd(stream):
    from cruxd.agents.registry import named
    from cruxd.host.runs.output import Output

    with Output(stream, named("claude")) as output:
        start = time.perf_counter()
        await output.finish()
    assert output.reader.result().usable
    return time.perf_counter() - start


async def _sdk(stream):
    from claude_agent_sdk import ClaudeAgentOptions, ResultMessage, query

    fake = stream.with_name("fake-claude")
    fake.write_text(FAKE_CLAUDE.format(python=sys.executable, stream=str(stream)))
    fake.chmod(0o700)
    start = found = None
    async for message in query(prompt="Go.", options=ClaudeAgentOptions(cli_path=fake)):
        start = start or time.perf_counter()
        found = isinstance(message, ResultMessage)
    assert found
    return time.perf_counter() - start


def reading(who, stream):
    """MB/s and peak MiB, in a process of its own with an environment from nothing."""
    argv = [sys.executable, "-m", __spec__.name, who, stream]
    env = {"PATH": "/usr/bin:/bin", "HOME": str(stream.parent)}
    seconds, peak = json.loads(subprocess.check_output(argv, env=env))
    return stream.stat().st_size / seconds / 1e6, peak


def awkward():
    """For each shape, the MB and ms at one and at ten times the size."""
    from cruxd.agents.claude.detector import Detector

    for name, (size, make) in SHAPES.items():
        row = [name]
        for data in (make(size), make(size * 10)):
            step, detector = 1 if "byte" in name else 1 << 20, Detector()
            start = time.perf_counter()
            for offset in range(0, len(data), step):
                detector.feed(data[offset : offset + step])
            assert detector.result().report == "Done."
            row.append(f"{len(data) / 1e6:.3g} MB, {(time.perf_counter() - start) * 1000:.0f} ms")
        yield row


def _work_of(cli):
    """A real run's opening, its steps with tool output of 100 B to 30 KB, and its ending."""
    lines = (OTHERS / f"{cli}-success-tools/stdout").read_bytes().splitlines(keepends=True)
    first = next(at for at, line in enumerate(lines) if b"I will look" in line)
    last = next(at for at, line in enumerate(lines) if b"**Fixed**" in line)
    step, printed = b"".join(lines[first:last]), json.dumps(PRINTED)[1:-1].encode()
    steps = [step.replace(b"socket reached", printed * n) for n in (0, 3, 30, 100, 900)]
    return b"".join(lines[:first]), b"".join(steps), b"".join(lines[last:])


def _speed(cli, stream, opening, unit, ending, size):
    from cruxd.agents.registry import named
    from cruxd.host.runs.output import Output

    stream.write_bytes(opening + unit * int(size / len(unit)) + b"\n" + ending)
    took = []
    for _ in range(3):
        with Output(stream, named(cli)) as output:
            start = time.perf_counter()
            anyio.run(output.finish)
            assert "**Fixed**" in output.reader.result().report
            took.append(time.perf_counter() - start)
    return stream.stat().st_size / sorted(took)[1] / 1e6


def other_readers(stream):
    """For each of the other CLIs, MB/s on a real stream and on each flood."""
    for cli in ("codex", "opencode", "gemini", "copilot"):
        opening, steps, ending = _work_of(cli)
        floods = [_speed(cli, stream, opening, unit, ending, 50e6) for unit in FLOODS.values()]
        yield [cli, _speed(cli, stream, opening, steps, ending, 200e6), *floods]


if __name__ == "__main__":
    took = anyio.run({"cruxd": _cruxd, "sdk": _sdk}[sys.argv[1]], Path(sys.argv[2]))
    # Not getrusage, whose peak is inherited from the parent.
    [peak] = re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())
    print(json.dumps([took, int(peak) / 1024]))
