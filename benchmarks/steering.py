"""What messages cost: the hook at each tool call, `say` itself, and a folder of task files."""

import subprocess
import time
from contextlib import closing
from statistics import median

from cruxd.agents.claude import hooks
from tests.support.world import World


def _ms(act, times):
    def once(number):
        began = time.perf_counter()
        act(number)
        return (time.perf_counter() - began) * 1000

    return median(map(once, range(times)))


def _hook(scratch):
    (taken := scratch / "inbox/taken").mkdir(parents=True)
    script = hooks.events(str(taken.parent))["PostToolBatch"][0]["hooks"][0]["command"]

    def call(size):
        event = b'{"hook_event_name":"PostToolBatch","tool_response":"%s"}' % (b"x" * size)
        subprocess.run(["/bin/sh", "-c", script], input=event, stdout=subprocess.DEVNULL)

    yield "The hook, with an empty inbox", _ms(lambda _: call(1000), 300)
    yield "The same, after 1 MB of tool output", _ms(lambda _: call(1 << 20), 100)
    for name in map("{}-1-1".format, range(100)):
        (taken.parent / name).touch(), (taken / name).touch()
    yield "The same, after 100 messages that were heard", _ms(lambda _: call(1000), 100)


def _say(world):
    world.running(item := world.spawn("hang()"))
    [inbox] = world.state.glob("runs/open/*/inbox")

    def until_in_inbox(_):
        said = world.api("POST", f"/api/items/{item}/messages", text="Use blue.")
        while not (inbox / f"{said['message']:012}-0001-1").exists():
            time.sleep(0.0002)

    yield "From the request to the worker's inbox", _ms(until_in_inbox, 50)
    yield "`cruxd say`", _ms(lambda _: world.crux("say", item, "Use blue."), 10)
    (world.home / "big").write_bytes(bytes(8 << 20))
    attach = ("say", item, "See this.", "--attach", "~/big")
    yield "`cruxd say` with a file of 8 MB", _ms(lambda _: world.crux(*attach), 3)


def _folders(world):
    world.crux("pause")
    for size in (10, 1000):
        (folder := world.home / f"{size}-tasks").mkdir()
        for number in range(size):
            after = f"after: {number - 1}" if number else ""
            (folder / f"{number}.md").write_text(f"---\nbudget: 1\n{after}\n---\n# Task\nDo it.")
        spawn = ("spawn", "--from", folder, "--again")
        yield (
            f"`spawn --from`, {size:,} files in a chain",
            _ms(lambda _, s=spawn: world.crux(*s), 3),
        )


def measure(scratch):
    with closing(World(scratch / "home")) as world:
        return [*_hook(scratch), *_say(world), *_folders(world)]
