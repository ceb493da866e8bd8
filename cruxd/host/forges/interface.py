"""All that cruxd asks of a forge. The calls that Gitea took over from GitHub are written here."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar, Literal
from urllib.parse import quote

from yarl import URL

from cruxd.host.forges.client import Client, Rejected
from cruxd.protocol.forges.errands import Pull

LOG_BYTES = 64_000


@dataclass(frozen=True)
class Address:
    """Where a repository is. `site` is the forge's front page."""

    site: URL
    owner: str
    name: str

    def __str__(self) -> str:
        return f"{str(self.site).rstrip('/')}/{self.owner}/{self.name}"


@dataclass(frozen=True)
class Repo:
    default_branch: str
    can_push: bool


@dataclass(frozen=True)
class Described:
    pull: Pull
    body: str
    from_fork: bool


@dataclass(frozen=True)
class Comment:
    key: str
    author: str
    text: str
    url: str
    place: str | None = None  # the file and line of a comment on the diff


@dataclass(frozen=True)
class CiJob:
    """One CI job or status on a commit. `log` is whatever its forge needs to find its output."""

    name: str
    state: Literal["pending", "passed", "failed"]
    summary: str
    url: str | None
    log: str | None = None


@dataclass(frozen=True)
class Issue:
    number: int
    url: str
    title: str
    text: str
    author: str
    stamp: str
    is_open: bool
    is_pull: bool


@dataclass(frozen=True)
class IssueEvent:
    """A label was added, or the title was changed. `value` is the label, or the old title."""

    kind: Literal["labelled", "renamed"]
    actor: str
    value: str
    at: float


def login(user: Any) -> str:
    """A deleted account has no name, and so no rights."""
    return str(user["login"]) if user else ""


def moment(stamp: str) -> float:
    return datetime.fromisoformat(stamp).timestamp()


class Forge(ABC):
    """One repository on a forge, for the length of one errand."""

    whole_page: ClassVar[dict[str, Any]]  # the query that asks for the largest page
    write_spacing: ClassVar[float] = 0

    def __init__(self, client: Client, address: Address) -> None:
        self.client = client
        self.address = address
        self.path = f"/repos/{quote(address.owner, safe='')}/{quote(address.name, safe='')}"
        self._writers: dict[str, bool] = {"": False}

    @staticmethod
    @abstractmethod
    def api_of(site: URL) -> URL: ...

    @abstractmethod
    async def tip(self, branch: str) -> str: ...

    @abstractmethod
    async def open_pull(
        self, branch: str, base: str, title: str, body: str, draft: bool
    ) -> Pull: ...

    @abstractmethod
    async def reviews(self, number: int) -> list[Comment]:
        """What submitted reviews say, on the whole and on lines. An approval's text is left out."""

    @abstractmethod
    async def jobs(self, commit: str) -> list[CiJob]:
        """The latest state of each job and status."""

    @abstractmethod
    async def log(self, job: CiJob) -> str:
        """The end of the output of a job that has a `log`."""

    @abstractmethod
    async def events(self, issue: int) -> list[IssueEvent]:
        """Oldest first."""

    async def edited_since(self, issue: Issue, at: float) -> bool:
        """Whether the issue's text may have changed. Any activity on it counts, by default."""
        return moment(issue.stamp) > at

    async def repo(self) -> Repo:
        found = await self.client.get(self.path)
        return Repo(found["default_branch"], found.get("permissions", {}).get("push", False))

    async def try_rights(self) -> None:
        """Refuses a token that cannot learn who has write access."""
        await self._may_write("ghost")  # Anyone will do but the token's own user.

    async def may_write(self, user: str) -> bool:
        if user not in self._writers:
            self._writers[user] = await self._may_write(user)
        return self._writers[user]

    async def _may_write(self, user: str) -> bool:
        path = f"{self.path}/collaborators/{quote(user, safe='')}/permission"
        try:
            return (await self.client.get(path))["permission"] in ("write", "admin", "owner")
        except Rejected as rejected:
            if rejected.http_status == 404:  # It is an app, or an account that is gone.
                return False
            raise

    async def open_pulls(self) -> list[Described]:
        rows = await self.client.every(f"{self.path}/pulls", state="open", **self.whole_page)
        return [self._described(row) for row in rows]

    async def pull(self, number: int) -> Described:
        return self._described(await self.client.get(f"{self.path}/pulls/{number}"))

    async def describe(self, number: int, body: str) -> None:
        await self.client.write("PATCH", f"{self.path}/pulls/{number}", body=body)

    async def comments(self, number: int) -> list[Comment]:
        """The conversation under a pull request, without its reviews."""
        rows = await self.client.every(f"{self.path}/issues/{number}/comments", **self.whole_page)
        return [self._comment("comment", row) for row in rows]

    async def comment(self, number: int, body: str) -> None:
        await self.client.write("POST", f"{self.path}/issues/{number}/comments", body=body)

    async def issue(self, number: int) -> Issue:
        return _issue(await self.client.get(f"{self.path}/issues/{number}"))

    async def labelled(self, label: str) -> list[Issue]:
        query = {"state": "open", "labels": label, **self.whole_page}
        return [
            _issue(row)
            for row in await self.client.every(f"{self.path}/issues", **query)
            # Gitea lists every issue if the label does not exist.
            if label.casefold() in (each["name"].casefold() for each in row["labels"])
            if not row.get("pull_request")
        ]

    @staticmethod
    def _comment(kind: str, row: Any, line: int | None = None) -> Comment:
        place = row.get("path") and row["path"] + (f":{line}" if line else "")
        text = row.get("body") or ""
        return Comment(f"{kind}:{row['id']}", login(row["user"]), text, row["html_url"], place)

    @staticmethod
    def _status(row: Any, state: str, log: str | None = None) -> CiJob:
        failed = state in ("failure", "error")
        return CiJob(
            row["context"],
            "failed" if failed else "pending" if state == "pending" else "passed",
            row["description"] or "",
            row["target_url"] or None,
            log,
        )

    @staticmethod
    def _described(row: Any) -> Described:
        head, base, merged = row["head"], row["base"], bool(row["merged_at"])
        pull = Pull(
            number=row["number"],
            url=row["html_url"],
            state="merged" if merged else row["state"],
            draft=row.get("draft", False),
            branch=head["ref"],
            base=base["ref"],
            head=head["sha"],
            stamp=row["updated_at"],
            merge_commit=row.get("merge_commit_sha") if merged else None,
        )
        from_fork = not head["repo"] or head["repo"]["id"] != base["repo"]["id"]
        return Described(pull, row["body"] or "", from_fork)


def _issue(row: Any) -> Issue:
    return Issue(
        number=row["number"],
        url=row["html_url"],
        title=row["title"],
        text=row.get("body") or "",
        author=login(row["user"]),
        stamp=row["updated_at"],
        is_open=row["state"] == "open",
        is_pull=bool(row.get("pull_request")),
    )
