"""`init`: registers a project, with its commands and somewhere to push to."""

import secrets
import sys
from pathlib import Path

import click

from cruxd.cli.common import arguments, output
from cruxd.host.setup import projects
from cruxd.host.setup.proposals import propose, propose_forge, remote_url
from cruxd.system import git, notify, paths
from cruxd.system.errors import Refusal
from cruxd.system.text import clean

_NONE = "none"
_FORGE = click.Choice(["github", "gitea", "forgejo", _NONE])
_NTFY = "ntfys://ntfy.sh/"
_QUESTIONS = {
    "setup": "The command that prepares a new worktree",
    "test": "The command that runs the tests",
    "forge": "The forge that has its pull requests (github, gitea or forgejo)",
}


@click.command()
@click.option("--project", metavar="SLUG", help="The project's name. By default, the folder's.")
@click.option(
    "--setup", metavar="COMMAND", help="The command that prepares a new worktree, or `none`."
)
@click.option("--test", metavar="COMMAND", help="The command that runs the tests, or `none`.")
@click.option("--forge", type=_FORGE, help="Where its pull requests go.")
@click.option(
    "--push",
    metavar="URL",
    help="Where pushes go: an Apprise URL, or `ntfy` for a new, secret topic.",
)
@click.option(
    "--test-push/--no-test-push",
    default=True,
    help="Save --push only if a test push gets through (default).",
)
@click.option("--yes", "-y", is_flag=True, help="Take the proposed commands, and ask nothing.")
@click.option("--trial/--no-trial", default=True, help="Try the commands in the sandbox (default).")
@arguments.as_json
def init(
    project: str | None,
    push: str | None,
    test_push: bool,
    yes: bool,
    trial: bool,
    as_json: bool,
    **given: str,
) -> None:
    """Set up the project in this folder, and pushes to your phone.

    It is safe to repeat, and keeps the rest of config.toml as it is.
    """
    from cruxd.config import load_config
    from cruxd.system.toml_edit import update_toml

    config, state = load_config(), paths.writable_state_dir()
    slug, repo = _identify(state, project)
    asking = sys.stdin.isatty() and not yes

    commands: dict[str, str | None] = {}
    remote = config.project(slug).remote
    for key, proposed in zip(
        _QUESTIONS, (*propose(repo), propose_forge(repo, remote)), strict=True
    ):
        current = getattr(config.project(slug), key)
        chosen = given[key]
        if chosen is None and asking and (key != "forge" or remote_url(repo, remote)):
            kind = _FORGE if key == "forge" else None
            default = current or proposed or _NONE
            chosen = click.prompt(_QUESTIONS[key], default, type=kind, show_choices=False, err=True)
        elif chosen is None:
            chosen = current or (proposed if yes else None)
            if proposed and not chosen:
                output.say(f"Proposed {key}: {proposed} (--yes takes it)")
        commands[key] = None if (chosen or "").strip() in ("", _NONE) else clean(chosen).strip()

    url = _target(push, test_push) if push else None
    if asking and not (push or config.push.urls):
        url = _ask_for_target(test_push)

    moved = {} if config.repos().get(slug) == str(repo) else {"repo": str(repo)}
    pushes = {"push": {"urls": [url]}} if url else {}
    unasked = {} if commands["forge"] else {"pr": None, "label": None}  # They need a forge.
    update_toml(
        paths.config_file(), {"projects": {slug: {**moved, **commands, **unasked}}, **pushes}
    )

    tried = {}
    if trial:
        from cruxd.cli.sandbox.trial import try_project

        tried = try_project(state, slug, repo, asking=asking, yes=yes)

    subscribe = url.replace("ntfys:", "https:") if url and url.startswith(_NTFY) else None
    targets = len({*config.push.urls, *([url] if url else [])})
    facts = {"project": slug, "repo": str(repo), **commands, "push_targets": targets}
    lines = [f"{key.replace('_', ' '):<14}{value or _NONE}" for key, value in facts.items()]
    if subscribe:
        lines.append(f"Subscribe in the ntfy app, and keep this address secret: {subscribe}")
    if not git.nearest_checkout(repo):
        lines.append("This is not a git repo, so workers will edit the folder itself.")
    lines.append(f'Saved in {paths.config_file()}. Next: cruxd spawn --new "a task"')
    output.emit(as_json, facts | tried | {"subscribe": subscribe}, "\n".join(lines))


def _identify(state: Path, slug: str | None) -> tuple[str, Path]:
    """A project may be pointed at this folder only if its own folder is gone."""
    from cruxd.protocol.base import parse
    from cruxd.protocol.threads.operations import Needs

    here = Path.cwd()
    found, known = projects.find(state, here), projects.known(state)
    if found and slug not in (None, found):
        raise Refusal(f"This folder is already the project {found}. Leave out --project.")
    if found:
        return found, known[found]
    if slug in known and known[slug].is_dir():
        raise Refusal(f"The project {slug} is in {known[slug]}. Choose another --project.")
    parse(Needs, {"project": slug})  # refuses a name that the server would
    root = projects.root_of(here)
    if slug in known and git.nearest_checkout(root):
        git.git(root, "worktree", "repair")  # its worktrees still point at the old folder
    return slug or projects.register(state, here), root


def _ask_for_target(test_push: bool) -> str | None:
    output.say(
        "cruxd pushes when a run dies or needs you: a title and one line, never a report.\n"
        "Answer ntfy for a secret topic on ntfy.sh, which needs no account, or any Apprise URL."
    )
    while True:
        try:
            return _target(click.prompt("Push to", _NONE, err=True), test_push)
        except Refusal as refusal:
            output.say(str(refusal))


def _target(answer: str, test_push: bool) -> str | None:
    if (url := answer.strip()) == _NONE:
        return None
    if url == "ntfy":
        url = f"{_NTFY}cruxd-{secrets.token_hex(16)}"
    # The URL is never repeated, as most hold a secret.
    if not notify.understood(url):
        raise Refusal(
            "That is not an Apprise URL, such as pover://user@token, so it was not saved."
        )
    if test_push:
        tried = notify.notify(url, "cruxd", "This is where you will hear from cruxd.")
        if not tried.sent:
            raise Refusal(
                f"The test push failed ({tried.causes[0]}), so the URL was not saved.\n"
                "Check it, and retry."
            )
        output.say("A test push was sent.")
    return url
