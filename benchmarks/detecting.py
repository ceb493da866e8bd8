"""Finding the result in the real output of each agent CLI, beside claude-agent-sdk."""

import json
import re
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import anyio

CAPTURE = Path(__file__).parents[1] / "tests/captures/stream-bash/stdout"
OTHERS = Path(__file__).parents[1] / "tests/captures-other-clis"
PRINTED = 'if x == {"a": [1]}: print("é")\n'
OTHER_CLIS = ("codex", "opencode", "gemini", "copilot")
_SIZE = 200e6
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


def _work_of_claude():
    first, *events, last = CAPTURE.read_bytes().splitlines(keepends=True)
    output = json.loads(next(event for event in events if event.startswith(b'{"type":"user"')))
    for lines in (3, 30, 100, 900):
        output["message"]["content"][0]["content"] = PRINTED * lines
        events.append(json.dumps(output, separators=(",", ":")).encode() + b"\n")
    return first, b"".join(events), last


def work_of(cli):
    """A real run's opening, its steps with tool output of 100 B to 30 KB, and its ending."""
    if cli == "claude":
        return _work_of_claude()
    lines = (OTHERS / f"{cli}-success-tools/stdout").read_bytes().splitlines(keepends=True)
    first = next(at for at, line in enumerate(lines) if b"I will look" in line)
    last = next(at for at, line in enumerate(lines) if b"**Fixed**" in line)
    step, printed = b"".join(lines[first:last]), json.dumps(PRINTED)[1:-1].encode()
    steps = [step.replace(b"socket reached", printed * n) for n in (0, 3, 30, 100, 900)]
    return b"".join(lines[:first]), b"".join(steps), b"".join(lines[last:])


async def _cruxd(stream, cli):
    from cruxd.agents.registry import named
    from cruxd.host.runs.following.output import Output

    took = []
    for _ in range(3):
        with Output(stream, named(cli)) as output:
            start = time.perf_counter()
            await output.finish()
            assert output.result().usable
            took.append(time.perf_counter() - start)
    return median(took)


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


def _reading(who, stream):
    """MB/s and peak MiB, in a process of its own with an environment from nothing."""
    argv = [sys.executable, "-m", __spec__.name, who, stream]
    env = {"PATH": "/usr/bin:/bin", "HOME": str(stream.parent)}
    seconds, peak = json.loads(subprocess.check_output(argv, env=env))
    return [who, stream.stat().st_size / seconds / 1e6, peak]


def measure(scratch):
    stream = scratch / "stream"
    for cli in ("claude", *OTHER_CLIS):
        opening, steps, ending = work_of(cli)
        stream.write_bytes(opening + steps * int(_SIZE / len(steps)) + ending)
        if cli == "claude":
            yield _reading("claude-agent-sdk", stream)
        yield _reading(cli, stream)


if __name__ == "__main__":
    who, file = sys.argv[1], Path(sys.argv[2])
    took = anyio.run(_sdk, file) if who == "claude-agent-sdk" else anyio.run(_cruxd, file, who)
    # Not getrusage, whose peak is inherited from the parent.
    [peak] = re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())
    print(json.dumps([took, int(peak) / 1024]))
