"""Gitea, and Forgejo, which has the same API."""

import re
from typing import Any, ClassVar
from urllib.parse import quote

from yarl import URL

from cruxd.host.forges.client import Rejected
from cruxd.host.forges.interface import LOG_BYTES, CiJob, Comment, Forge, IssueEvent, login, moment
from cruxd.protocol.forges.errands import Pull


class Gitea(Forge):
    whole_page: ClassVar[dict[str, Any]] = {"limit": 50}

    @staticmethod
    def api_of(site: URL) -> URL:
        return site / "api/v1"

    async def tip(self, branch: str) -> str:
        return str((await self.client.get(f"{self.path}/branches/{quote(branch)}"))["commit"]["id"])

    async def open_pull(self, branch: str, base: str, title: str, body: str, draft: bool) -> Pull:
        title = f"WIP: {title}" if draft else title  # Gitea knows a draft by its title.
        fields = {"head": branch, "base": base, "title": title, "body": body}
        return self._described(await self.client.write("POST", f"{self.path}/pulls", **fields)).pull

    async def reviews(self, number: int) -> list[Comment]:
        path, found = f"{self.path}/pulls/{number}/reviews", []
        for review in await self.client.every(path):
            if review["dismissed"] or review["state"] == "PENDING":
                continue
            if review["state"] in ("COMMENT", "REQUEST_CHANGES"):
                found.append(self._comment("review", review))
            if review["comments_count"]:
                found += [
                    self._comment("line", row, row["position"] or row["original_position"])
                    for row in await self.client.get(f"{path}/{review['id']}/comments")
                    if not row["resolver"]
                ]
        return found

    async def jobs(self, commit: str) -> list[CiJob]:
        path, jobs = f"{self.path}/commits/{commit}/status", []
        for row in await self.client.every(path, "statuses", **self.whole_page):
            # The status of a job of Gitea Actions links to its run, and its place in that run.
            link = re.search(r"/actions/runs/(\d+/jobs/\d+)$", row["target_url"] or "")
            jobs.append(self._status(row, row["status"], link and f"{commit} {link[1]}"))
        return jobs

    async def log(self, job: CiJob) -> str:
        commit, _, link = (job.log or "").partition(" ")
        path = f"{self.path}/actions"
        for run in await self.client.every(f"{path}/runs", "workflow_runs", head_sha=commit):
            for row in await self.client.every(f"{path}/runs/{run['id']}/jobs", "jobs"):
                if row["html_url"].endswith(f"/runs/{link}"):
                    return await self.client.tail(f"{path}/jobs/{row['id']}/logs", LOG_BYTES)
        return ""

    async def events(self, issue: int) -> list[IssueEvent]:
        events = []
        # Unpaged, as Gitea filters each page of a timeline, so a short page may not be the last.
        for row in await self.client.get(f"{self.path}/issues/{issue}/timeline") or []:
            actor, at = login(row["user"]), moment(row["created_at"])
            if row["type"] == "label" and row["body"] == "1" and row["label"]:
                events.append(IssueEvent("labelled", actor, row["label"]["name"], at))
            elif row["type"] == "change_title":
                events.append(IssueEvent("renamed", actor, row["old_title"], at))
        return events

    async def try_rights(self) -> None:
        if not all(map(_writes, teams := await self._teams())):
            await self._in_writing_team("ghost", teams)

    async def _may_write(self, user: str) -> bool:
        """Gitea tells only admins of a user's rights, and leaves out those that a team gives."""
        try:
            if await super()._may_write(user):
                return True
        except Rejected as rejected:
            if rejected.http_status != 403:
                raise
        # Those who may be assigned are the writers, and the members of some other teams.
        if user not in map(login, await self.client.get(f"{self.path}/assignees")):
            return False
        teams = await self._teams()
        return all(map(_writes, teams)) or await self._in_writing_team(user, teams)

    async def _teams(self) -> list[Any]:
        try:
            return list(await self.client.get(f"{self.path}/teams"))
        except Rejected as rejected:
            if rejected.http_status == 405:  # The repository is a user's own.
                return []
            raise

    async def _in_writing_team(self, user: str, teams: list[Any]) -> bool:
        hidden = False
        for team in filter(_writes, teams):
            try:
                await self.client.get(f"/teams/{team['id']}/members/{quote(user, safe='')}")
            except Rejected as rejected:
                hidden |= rejected.http_status != 404
            else:
                return True
        if hidden:
            raise Rejected(
                f"Gitea will not say which members of its teams may write to {self.address}.\n"
                "Use a token of an owner of the organisation, with the right to read it.",
                403,
            )
        return False


def _writes(team: Any) -> bool:
    """A team's own `permission` may be "write" although it can only write issues."""
    code = (team["units_map"] or {}).get("repo.code")
    return team["permission"] in ("admin", "owner") or code in ("write", "admin", "owner")
