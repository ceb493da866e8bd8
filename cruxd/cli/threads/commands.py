"""The thread verbs."""

from collections.abc import Sequence
from typing import Any, get_args

import click

from cruxd.cli.checks import standings
from cruxd.cli.common import api, arguments, output
from cruxd.cli.threads.named_projects import of_projects, warn_if_unknown
from cruxd.protocol.runs import routes as run_routes
from cruxd.protocol.threads import routes
from cruxd.protocol.threads.needs import choose_need
from cruxd.system.errors import Refusal

_STATES = ("open", "all", "died", *get_args(routes.State))
_KINDS = get_args(routes.NeedKind)


def _moved(as_json: bool, thread: routes.ThreadSummary, more: str = "") -> None:
    output.emit(as_json, thread, f"#{thread['id']} is {thread['state']}{more}.")


@click.command()
@click.argument("text")
@arguments.each_project
@arguments.title
@arguments.actor
@arguments.as_json
def push(text: str, project: Sequence[str], as_json: bool, **fields: Any) -> None:
    """Start a new thread, with no worker. TEXT may be -, for stdin."""
    text, threads = arguments.text_or_stdin(text), []
    for slug in arguments.each_or_all(project):
        warn_if_unknown(slug)
        slug = arguments.project_or_here(slug)
        threads.append(api.ask(routes.NEW_THREAD, text=text, project=slug, **fields))
    lines = (f"#{thread['id']} pushed to {thread['project']}." for thread in threads)
    output.emit(as_json, threads if threads[1:] else threads[0], "\n".join(lines))


@click.command("list")
@arguments.only_projects
@click.option(
    "--state",
    type=click.Choice(_STATES),
    default="open",
    show_default=True,
    help="List only threads in this state.",
)
@click.option(
    "--search",
    metavar="WORDS",
    help="Find threads by number, or by words in their title, status or posts.",
)
@click.option(
    "--before",
    type=arguments.ITEM,
    help="List only threads older than this one, for the next page.",
)
@click.option(
    "--limit",
    type=click.IntRange(1, 1000),
    default=50,
    show_default=True,
    help="List at most this many.",
)
@arguments.as_json
def list_threads(only: Sequence[str], as_json: bool, **query: Any) -> None:
    """List threads, newest first."""

    def listed(**changed: object) -> list[routes.ListedThread]:
        return of_projects(only, lambda slug: api.ask(routes.LIST, project=slug, **query | changed))

    threads = listed()
    if standings.may_have_moved(thread["checks"] for thread in threads):
        standings.refresh(only[0] if len(only) == 1 else None)
        threads = listed()
    if only[1:]:
        threads = sorted(threads, key=lambda thread: -thread["id"])[: query["limit"]]
    if (
        not threads
        and query["search"]
        and query["state"] == "open"
        and listed(state="all", limit=1)
    ):
        output.say("Only closed threads match. Add --state all to list them.")
    rows = [
        (
            f"#{t['id']}",
            t["project"],
            t["state"],
            standings.word(t["checks"]),
            (t["title"] or t["text"])[:48],
            t["status"],
        )
        for t in threads
    ]
    header = ("THREAD", "PROJECT", "STATE", "WORK", "TITLE", "STATUS")
    shown = [n for n, name in enumerate(header) if name != "WORK" or any(row[n] for row in rows)]
    titles, cells = [header[n] for n in shown], [[row[n] for n in shown] for row in rows]
    output.emit(as_json, threads, output.table(titles, cells, "No threads."))
    if len(threads) == query["limit"] and not as_json:
        output.say(f"For more, add --before {threads[-1]['id']}.")


@click.command()
@arguments.item
@arguments.as_json
def show(item: int, as_json: bool) -> None:
    """Print a thread, with its reports and other posts."""
    thread = page = api.ask(routes.SHOW, item=item)
    if standings.may_have_moved([thread["checks"]]) and not arguments.in_run():
        standings.refresh(thread["project"])
        thread = page = api.ask(routes.SHOW, item=item)
    while page["older"]:
        page = api.ask(routes.SHOW, item=item, before=thread["activities"][0]["id"])
        thread["activities"][:0] = page["activities"]
    if as_json:
        return output.out_json({key: value for key, value in thread.items() if key != "older"})
    change = thread["change"] and f"{'held ' * thread['held']}change {thread['change']}"
    facts = (
        f"#{item}",
        change,
        thread["title"],
        thread["project"],
        thread["state"],
        thread["status"],
    )
    output.markdown(" · ".join(filter(None, (*facts, thread["model"]))), thread["text"], "magenta")
    if pull := thread["pull_request"]:
        state = f"{pull['state']}, CI {pull['ci']}" if pull["state"] == "open" else pull["state"]
        output.out(f"Pull request: {pull['url']} ({state}). {pull['trouble'] or ''}".strip() + "\n")
    for post in thread["activities"]:
        run = post["run"] and post["type"] == "spawned" and f"run {post['run']}"
        about = (post["type"], post["actor"], output.ago(post["at"]), post["message"], run)
        heading = " · ".join(part for part in about if isinstance(part, str))
        attached = "".join(f"\n\nAttached: {file['name']}" for file in post["attachments"])
        output.markdown(heading, post["text"] + attached, output.COLOURS.get(post["type"], "cyan"))
    for line in standings.lines(thread["checks"]) if thread["checks"] else ():
        output.out(line)
    return None


@click.command()
@arguments.item
@arguments.actor
@arguments.title
@arguments.status
@arguments.reopen
@arguments.as_json
def accept(item: int, as_json: bool, **fields: Any) -> None:
    """Mark a thread as being worked on, without starting a worker."""
    _moved(as_json, api.ask(routes.ACCEPT, item=item, **fields))


@click.command()
@click.argument("text")
@click.option(
    "--item",
    type=arguments.ITEM,
    envvar="CRUX_ITEM",
    help="The thread. Inside a run, the default is the run's own.",
)
@arguments.project
@arguments.actor
@click.option("--type", default="note", show_default=True, help="A label for the kind of post.")
@arguments.status
@arguments.as_json
def activity(
    text: str, item: int | None, project: str | None, as_json: bool, **fields: Any
) -> None:
    """Post on a thread. It alerts nobody. TEXT may be -, for stdin.

    A worker hears what a person posts, but no run starts for it. `cruxd say` starts one.
    """
    project = arguments.project_or_here(project) if item is None else None
    warn_if_unknown(project)
    text = arguments.text_or_stdin(text)
    post = api.ask(routes.ACTIVITY, text=text, item=item, project=project, **fields)
    filed = f"No --item was given, so this was filed on the project {post['project']}."
    output.emit(as_json, post, f"Posted on #{post['item']}." if post["item"] else filed)


@click.command()
@click.argument("question")
@click.option(
    "--item",
    type=arguments.ITEM,
    envvar="CRUX_ITEM",
    required=True,
    help="The thread. Inside a run, the default is the run's own.",
)
@click.option(
    "--kind",
    type=click.Choice(_KINDS),
    required=True,
    help="What is needed: a choice, a fact, a secret, a job at a computer, or one offline.",
)
@arguments.actor
@arguments.status
@arguments.reopen
@arguments.as_json
def need(question: str, item: int, as_json: bool, **fields: Any) -> None:
    """Ask the user a question, and send it to their phone."""
    raised = api.ask(routes.NEED, item=item, question=arguments.text_or_stdin(question), **fields)
    _moved(as_json, raised, " until the owner answers")


@click.command()
@arguments.only_projects
@arguments.as_json
def needs(only: Sequence[str], as_json: bool) -> None:
    """List what is waiting for your answer."""
    found = of_projects(only, lambda slug: api.ask(routes.NEEDS, project=slug))
    found.sort(key=lambda need: need["need"])
    rows = [
        (f"#{n['item']}", n["need"], n["kind"], n["actor"], output.ago(n["at"]), n["question"])
        for n in found
    ]
    header = ("THREAD", "NEED", "KIND", "FROM", "ASKED", "QUESTION")
    output.emit(as_json, found, output.table(header, rows, "Nothing needs you."))


@click.command()
@arguments.item
@click.argument("text", required=False)
@click.option("--need", type=int, help="The need's number, if the thread has several.")
@click.option(
    "--no-resume", is_flag=True, help="Keep the answer for the next run, and start none now."
)
@arguments.actor
@arguments.as_json
def answer(item: int, text: str | None, no_resume: bool, as_json: bool, **fields: Any) -> None:
    """Answer a thread's question. The worker that asked goes on with the answer.

    For a secret, put it where it was asked for, and leave out TEXT.
    """
    text = None if text is None else arguments.text_or_stdin(text)
    reply = send_answer(item, text, resume=not no_resume, **fields)
    more = "; its worker will go on" * reply["resuming"]
    if text and reply["kind"] == "secret":
        more += "; a secret is only acknowledged, so your text was not sent"
    _moved(as_json, reply, more)


def send_answer(
    item: int, text: str | None, need: int | None = None, **fields: Any
) -> routes.NeedAnswered:
    """The text for a secret need may be the secret itself, so it never leaves this process."""
    asked = api.ask(routes.SHOW, item=item, limit=1)["needs"]
    chosen = choose_need(item, asked, need)
    if chosen["kind"] == "secret":
        text = "acknowledged"
    elif text is None:
        raise Refusal(f'Give your answer, as in `cruxd answer {item} "Yes."`.')
    return api.ask(routes.ANSWER, item=item, text=text, need=chosen["need"], **fields)


@click.command()
@arguments.item
@click.option("--project", required=True, metavar="SLUG", help="The project to move it to.")
@click.option("--note", required=True, metavar="WHY", help="The reason, to post on the thread.")
@arguments.actor
@arguments.as_json
def route(item: int, as_json: bool, **fields: Any) -> None:
    """Move a thread to another project."""
    thread = api.ask(routes.MOVE_THREAD, item=item, **fields)
    output.emit(as_json, thread, f"#{item} is now in {thread['project']}.")


@click.command()
@arguments.item
@click.option("--note", metavar="WHY", help="A closing note, to post on the thread.")
@arguments.status
@click.option("--drop", is_flag=True, help="Close it as dropped: its work is not wanted.")
@arguments.actor
@arguments.as_json
def done(item: int, as_json: bool, **fields: Any) -> None:
    """Close a thread, and stop its worker."""
    thread, more = api.ask(routes.DONE, item=item, **fields), ""
    if run := thread["run"]:
        ended = api.ask(run_routes.AWAIT, item=item, run=run, wait=15)["ending"]
        more = f", and its worker {'has stopped' if ended else 'will stop'}"
    _moved(as_json, thread, more)


@click.command()
@arguments.as_json
def projects(as_json: bool) -> None:
    """List the projects, and whether each has a lead."""
    found = api.ask(routes.PROJECTS)
    rows = [(p["slug"], p["open"], p["lead"], ", ".join(p["hosts"]) or None) for p in found]
    output.emit(
        as_json, found, output.table(("PROJECT", "OPEN", "LEAD", "HOSTS"), rows, "None yet.")
    )
