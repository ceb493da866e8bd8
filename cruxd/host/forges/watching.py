"""Finds out what has happened on a project's forge. It writes nothing there.

A look at rest costs one request for each page of open pull requests, one for each base branch and
one for the label. A pull request is read further only if it has changed, or the server says that
it is due.
"""

from contextlib import suppress
from functools import partial
from pathlib import Path

from cruxd.config import Config
from cruxd.host import places
from cruxd.host.branches import changes
from cruxd.host.branches.merges.combining import merge_trees
from cruxd.host.branches.repository import NO_HOOKS, refs_of
from cruxd.host.forges import markup
from cruxd.host.forges.client import ForgeDown, Rejected
from cruxd.host.forges.connecting import Connection, connect
from cruxd.host.forges.interface import CiJob, Forge
from cruxd.host.forges.pushing import Remote
from cruxd.protocol.forges.errands import (
    Feedback,
    Followed,
    ForgeNews,
    Labelled,
    LookAtForge,
    Pull,
    Seen,
    Trouble,
)
from cruxd.protocol.forges.routes import CiState
from cruxd.system.blocking import in_own_thread
from cruxd.system.errors import Refusal
from cruxd.system.git import git
from cruxd.system.text import clean, one_line

_LOG_LINES, _TEXT_SIZE = 150, 16_000
_COMMENT_SIZE = 65_536  # the most that GitHub allows, so that only Gitea's can be cut
_MOST_LOGS = 5  # A matrix of fifty jobs tends to fail for one reason.


async def look_at_forge(state: Path, config: Config, details: LookAtForge) -> ForgeNews:
    project = config.project(details.project)
    seen: list[Seen] = []
    issues: list[Labelled] = []
    trouble = None
    try:
        async with connect(state, config, details.project) as connection:
            forge = connection.forge
            if project.label:
                found = await forge.labelled(project.label)
                issues = [Labelled(number=i.number, url=i.url, stamp=i.stamp) for i in found]
            listed = await forge.open_pulls() if details.pulls else []
            look = _Look(connection, {each.pull.number: each.pull for each in listed})
            for followed in details.pulls:
                worktree = places.worktree_path(state, details.project, followed.item)
                try:
                    seen += filter(None, [await look.at(followed, worktree)])
                except ForgeDown:
                    raise
                except Refusal as refusal:  # One pull request's trouble must not hide the others.
                    trouble = Trouble(text=clean(str(refusal)), lasting=True)
    except Refusal as refusal:
        trouble = Trouble(text=clean(str(refusal)), lasting=not isinstance(refusal, ForgeDown))
    return ForgeNews(
        pulls=tuple(seen), issues=tuple(issues), trouble=trouble, again_in=project.forge_poll
    )


class _Look:
    def __init__(self, connection: Connection, open_pulls: dict[int, Pull]) -> None:
        self._forge, self._remote = connection.forge, connection.remote
        self._open = open_pulls
        self._tips: dict[str, str] = {}

    async def at(self, followed: Followed, worktree: Path) -> Seen | None:
        """None if nothing about it has changed."""
        number, forge, remote = followed.pull.number, self._forge, self._remote
        pull = self._open.get(number) or (await forge.pull(number)).pull
        seen = partial(Seen, item=followed.item, revision=followed.revision, pull=pull)
        if pull.state == "closed":
            return seen()
        note = partial(_note_merge, remote, followed.item, worktree, pull)
        if pull.state == "merged":
            return seen(unpushed=await in_own_thread(note))
        if pull.head in followed.ours[:-1] and pull.head != followed.ours[-1]:
            return None  # The forge has yet to notice the last push.
        if pull.base not in self._tips:
            self._tips[pull.base] = await forge.tip(pull.base)
        base_tip, due = self._tips[pull.base], followed.due if pull == followed.pull else "all"
        if not due and base_tip == followed.base_tip:
            return None

        conflicts = await in_own_thread(partial(_conflicts, remote, pull, base_tip))
        if conflicts is None:  # It was merged by a push, which Gitea does not notice by default.
            merged = pull.model_copy(update={"state": "merged"})
            return seen(pull=merged, unpushed=await in_own_thread(note))
        ci, news, heard = None, [], set(followed.heard)
        if due:
            jobs = await forge.jobs(pull.head)
            ci = _overall(jobs)
            news = await _failures(forge, pull, jobs, heard)
        if due == "all":
            news += await _comments(forge, pull, heard)
        if conflicts and (key := f"conflict:{pull.head}") not in heard:
            files = "\n".join(conflicts)
            news.append(
                Feedback(key=key, kind="conflict", name=pull.base, text=files, place=base_tip)
            )
        return seen(ci=ci, base_tip=base_tip, conflicts=tuple(conflicts), feedback=tuple(news))


def _overall(jobs: list[CiJob]) -> CiState:
    worst_first: tuple[CiState, ...] = ("failed", "pending", "passed")
    return next((state for state in worst_first if any(j.state == state for j in jobs)), "none")


async def _failures(forge: Forge, pull: Pull, jobs: list[CiJob], heard: set[str]) -> list[Feedback]:
    failed = {f"ci:{pull.head}:{job.name}": job for job in jobs if job.state == "failed"}
    news: list[Feedback] = []
    for key, job in failed.items():
        if key in heard:
            continue
        log = ""
        if job.log and len(news) < _MOST_LOGS:
            with suppress(Rejected):  # The log has expired, or the token may not read it.
                log = await forge.log(job)
        end = "\n".join(clean(log).splitlines()[-_LOG_LINES:])[-_TEXT_SIZE:]
        text = f"{clean(job.summary)[-_TEXT_SIZE:]}\n\n{end}".strip()
        url = job.url and one_line(job.url, 500)
        news.append(Feedback(key=key, kind="ci", name=one_line(job.name), text=text, url=url))
    return news


async def _comments(forge: Forge, pull: Pull, heard: set[str]) -> list[Feedback]:
    """What people with write access have said. Nobody else's words leave this function."""
    said = {c.key: c for c in await forge.comments(pull.number) + await forge.reviews(pull.number)}
    return [
        Feedback(
            key=key,
            kind="comment",
            name=comment.author,
            text=clean(comment.text[:_COMMENT_SIZE]),
            url=comment.url,
            place=comment.place and one_line(comment.place, 300),
        )
        for key, comment in said.items()
        if key not in heard and comment.text.strip() and not markup.is_cruxds(comment.text)
        if await forge.may_write(comment.author)
    ]


def _conflicts(remote: Remote, pull: Pull, base_tip: str) -> list[str] | None:
    """None if the base has it. Git is asked, as a forge's verdict is late and names no file."""
    if not (remote.fetch(base_tip, f"refs/heads/{pull.base}") and _fetch_head(remote, pull)):
        return []
    if remote.home.contains(base_tip, pull.head):
        return None
    names = merge_trees(remote.home.top, base_tip, pull.head).conflicts
    return [one_line(name, 300) for name in names[:100]]


def _fetch_head(remote: Remote, pull: Pull) -> bool:
    """Both forges keep this ref after the branch has been deleted."""
    return remote.fetch(pull.head, f"refs/pull/{pull.number}/head")


def _note_merge(remote: Remote, item: int, worktree: Path, pull: Pull) -> bool:
    """Tells `gc` which commits were merged, and returns whether the thread has any other work."""
    home, branch = remote.home, remote.home.branch_of(item)
    if fetched := _fetch_head(remote, pull):
        git(home.top, *NO_HOOKS, "update-ref", f"{refs_of(branch)}/merged", pull.head)
    if home.owns(worktree) and changes.of(worktree).paths:
        return True
    tip = home.tip(branch)
    return bool(tip and not (fetched and home.contains(pull.head, tip)))
