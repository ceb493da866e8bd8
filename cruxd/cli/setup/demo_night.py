"""The second half of `demo`: two tasks are checked, one is mended, and both are merged."""

import io
import textwrap
import time
from contextlib import redirect_stdout
from pathlib import Path

import click

from cruxd.cli.branches.merging import merge
from cruxd.cli.checks.commands import await_checked
from cruxd.cli.common import api, output
from cruxd.cli.runs.digest import digest
from cruxd.protocol.runs.routes import SPAWN
from cruxd.protocol.threads.routes import SHOW
from cruxd.system import git
from cruxd.system.text import one_line, plain

PROJECT = "shop"
TEST = "sh check.sh"
# The agent spells the new rate out at first, and mends that when the work comes back to it.
AGENT = r"""
brief=$(cat)
if grep -q twenty tax-rate; then echo 20 >tax-rate; report=$3
elif echo "$brief" | grep -q 'tax rate'; then echo twenty >tax-rate; report=$2
else echo 'Welcome back!' >greeting; report=$1
fi
git add --all && git commit --quiet --message 'Scripted work' && printf '%s\n' "$report"
"""
REPORTS = (
    "Added the greeting.",
    "Raised the rate. All the tests pass.",
    "The rate was spelt out. It is now a number.",
)
_TASKS = ("Greet returning customers", "Raise the tax rate to 20%")
_FILES = {
    "tax-rate": "19\n",
    "check.sh": "grep -qx '[0-9]*' tax-rate || { echo 'FAILED: the rate is no number'; exit 1; }\n",
}


def make_repo(repo: Path) -> None:
    repo.mkdir()
    for name, text in _FILES.items():
        (repo / name).write_text(text)
    git.git(repo, "init", "--quiet", "--initial-branch=main")
    git.git(repo, "config", "user.name", "cruxd demo")
    git.git(repo, "config", "user.email", "demo@example.invalid")
    git.git(repo, "add", "--all")
    git.git(repo, "commit", "--quiet", "--message", "Open the shop")


def play(context: click.Context) -> None:
    began, items = time.time(), []
    _comment("Now a small night, in a git repo with tests. In the evening you queue two tasks.")
    for task in _TASKS:
        _typed(f'cruxd spawn --new "{task}"')
        items.append(api.ask(SPAWN, new=task, project=PROJECT)["item"])
    for item in items:
        await_checked(item)

    _comment("\nOvernight, cruxd tests each branch. One worker's claim is false, so it goes back.")
    for post in api.ask(SHOW, item=items[1])["activities"]:
        if post["type"] in ("reported", "message"):
            who = "worker" if post["type"] == "reported" else "cruxd"
            said = plain(post["text"].partition("\n")[0])
            output.out(f"  #{items[1]} {who + ':':<7} {one_line(said, 200)}")

    _comment("\nIn the morning you read one page, and merge what has passed.")
    _typed("cruxd digest")
    context.invoke(digest, since=time.time() - began)
    output.out("")
    _typed("cruxd merge --ready --close")
    with redirect_stdout(io.StringIO()) as printed:
        context.invoke(merge, items=(), ready=True, close=True, project=PROJECT)
    output.out(textwrap.indent(printed.getvalue(), "  "))


def _comment(text: str) -> None:
    click.secho(text, bold=True)


def _typed(command: str) -> None:
    click.secho(f"$ {command}", fg="cyan")
