"""Gitea, and Forgejo, which has the same API."""

import re
from typing import Any, ClassVar
from urllib.parse import quote

from yarl import URL

from cruxd.host.forges.client import Rejected
from cruxd.host.forges.interface import LOG_BYTES, Comment, Forge, IssueEvent, Job, login, moment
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

    async def jobs(self, commit: str) -> list[Job]:
        path, jobs = f"{self.path}/commits/{commit}/status", []
        for row in await self.client.every(path, "statuses", **self.whole_page):
            # The status of a job of Gitea Actions links to its run, and its place in that run.
            link = re.search(r"/actions/runs/(\d+/jobs/\d+)$", row["target_url"] or "")
            jobs.append(self._status(row, row["status"], link and f"{commit} {link[1]}"))
        return jobs

    async def log(self, job: Job) -> str:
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

    async def _may_write(self, user: str) -> bool:
        """Gitea tells only a repository's admins what rights others have."""
        try:
            return await super()._may_write(user)
        except Rejected as rejected:
            if rejected.http_status != 403:
                raise
        # Those who may be assigned are the writers, unless teams add readers to them.
        if await self._has_teams():
            raise Rejected(f"Gitea says who may write to {self.address} only to its admins.", 403)
        return user in map(login, await self.client.get(f"{self.path}/assignees"))

    async def _has_teams(self) -> bool:
        try:
            await self.client.get(f"{self.path}/teams")
        except Rejected as rejected:
            return rejected.http_status != 405
        return True
