"""`demo`: a scripted agent goes through the real supervisor and server to each ending,
and then through a small night.
"""

import json
import os
import shutil
import tempfile
import time
from pathlib import Path

import click

from cruxd.cli.common import api, output
from cruxd.cli.common.ondemand import stop_daemon
from cruxd.cli.runs.commands import await_outcome
from cruxd.cli.setup import demo_night
from cruxd.protocol.runs import routes

# The agent reads which part to play from the end of its brief.
_AGENT = r"""
case $(tail -n 1) in
*reports) printf '%s\n' "$1" ;;
*crashes) echo "scripted agent: about to be killed" >&2; kill -9 $$ ;;
*cut) printf '%.150s' "$1" ;;
*) sleep 60 ;;
esac
"""
_REPORT = (
    "*(Scripted agent.)* **Fixed the flaky login test.** It raced the session cache; "
    "it now waits for the write.\n\n```\npytest tests/test_login.py\n```"
)
_PARTS = (
    "A scripted agent that reports",
    "A scripted agent that crashes",
    "A scripted agent whose output is cut",
    "A scripted agent that is cancelled",
)


@click.command()
@click.pass_context
def demo(context: click.Context) -> None:
    """See a small night, with no claude and no key."""
    output.say(
        "This is a scripted agent, not claude, under the real supervisor, in a temporary folder.\n"
        "First, the four ways in which a run can end.\n"
    )
    with tempfile.TemporaryDirectory(prefix="cruxd-demo-") as home:
        _isolate(Path(home))
        try:
            if has_git := shutil.which("git"):
                demo_night.make_repo(Path(home, demo_night.PROJECT))
            for part in _PARTS:
                _play(part)
            if has_git:
                demo_night.play(context)
            else:
                output.say("The rest of the demo, with its tests and its merge, needs git.")
        finally:
            stop_daemon()
    output.say('For a real night, run `cruxd init` in a repo, then `cruxd spawn --new "a task"`.')


def _isolate(home: Path) -> None:
    from cruxd.agents import registry
    from cruxd.system.sandbox import bubblewrap

    known = registry.DEFAULT.variables
    unwanted = ("CRUX_", "GIT_", *known.credentials, *known.providers, *known.with_credentials)
    for name in [name for name in os.environ if name.startswith(unwanted)]:
        del os.environ[name]
    os.environ.update(XDG_CONFIG_HOME=str(home), XDG_STATE_HOME=str(home))
    os.environ.update(GIT_CONFIG_GLOBAL=os.devnull, GIT_CONFIG_NOSYSTEM="1")
    os.environ.update(dict.fromkeys(known.of_settings, str(home / "agent")))
    if trouble := bubblewrap.trouble():
        output.say(f"The demo runs with no sandbox, and `spawn` would be refused.\n{trouble}\n")

    def agent(script: str, *reports: str) -> str:
        results = map(registry.DEFAULT.example_output, reports)
        return json.dumps(["sh", "-c", script, "scripted-agent", *results])

    for folder in ("crux", "demo"):
        (home / folder).mkdir(0o700)
    (home / "crux" / "config.toml").write_text(
        f"[worker]\nsandbox = {json.dumps(not trouble)}\ncommand = {agent(_AGENT, _REPORT)}\n"
        f'env = {{ GIT_CONFIG_GLOBAL = "{os.devnull}", GIT_CONFIG_NOSYSTEM = "1" }}\n'
        '[limits]\nstart_spacing = "0s"\nresume_after_crash = false\n[host]\nname = "demo"\n'
        f"[projects.demo]\nrepo = {json.dumps(str(home / 'demo'))}\n"
        f"[projects.{demo_night.PROJECT}]\nrepo = {json.dumps(str(home / demo_night.PROJECT))}\n"
        f'test = "{demo_night.TEST}"\ncommand = {agent(demo_night.AGENT, *demo_night.REPORTS)}\n'
    )


def _play(part: str) -> None:
    run = api.ask(routes.SPAWN, new=part, project="demo", in_place=True)
    if part.endswith("cancelled"):
        while not any(row["pid"] for row in api.ask(routes.PS)):
            time.sleep(0.02)
        api.ask(routes.CANCEL_RUN, item=run["item"], note="no longer needed", actor="you")
    output.outcome(False, await_outcome(run["item"]))
