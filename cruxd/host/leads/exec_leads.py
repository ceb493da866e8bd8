"""The exec backend: a long-lived lead under the user's own process manager, and our record of it.

`{command}` begins with a launcher, a few lines of sh that become the agent, or its warden.
A manager such as tmux hands one client's environment to all later sessions, or drops it, and
arguments are public. The launcher is how the lead's token reaches the lead alone, and how we learn
the agent's pid.
"""

import os
import shlex
import shutil
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from signal import SIGCONT, SIGKILL, SIGTERM, Signals
from tempfile import TemporaryFile

import psutil
from pydantic import BaseModel, ValidationError

from cruxd.config import Config, Exec, Project, Worker
from cruxd.contract import lead_brief
from cruxd.host.leads import briefs, confined, templates
from cruxd.host.runs.ending.stopping import GRACE, MARKS
from cruxd.host.runs.starting import environment
from cruxd.host.sandbox import confining, runs
from cruxd.protocol.base import new_id
from cruxd.protocol.wire import remote_url
from cruxd.system import children, files, paths
from cruxd.system.errors import Refusal
from cruxd.system.json_store import JsonStore
from cruxd.system.linux.processes import Process, boot_id
from cruxd.system.linux.shell import SCRIPT_STAT
from cruxd.system.sandbox import bubblewrap
from cruxd.system.text import one_line

_PATIENCE = 20  # for a stop or a probe command, and for a manager to run the launcher
_HANDOVER = 3  # for a start command to fail, or to bring up the launcher


class Record(BaseModel):
    mark: str
    boot: str
    at: float
    repo: str
    templates: Exec
    starter: Process | None = None  # the shell that ran the start command

    @property
    def uses_launcher(self) -> bool:
        return "{command}" in (self.templates.start or "")


def records(state: Path) -> JsonStore:
    return JsonStore(state / "leads.json")


class ExecLead:
    """One project's lead, whether or not there is one yet. Change it only under the swarm lock."""

    def __init__(self, state: Path, config: Config, slug: str, repo: Path | None) -> None:
        self._state, self._config, self._slug, self._repo = state, config, slug, repo
        self._folder = confined.folder_of(state, slug).path
        entry = records(state).read().get(slug)
        try:
            self.record = Record.model_validate(entry) if entry else None
        except ValidationError:
            raise Refusal(f"Its entry in {records(state).path} is damaged. Remove it.") from None

    @property
    def stoppable(self) -> bool:
        """A process manager may restart a lead that is killed, so only `stop` can end that one."""
        return bool(self._template("stop") or self._our_session())

    @property
    def has_ended(self) -> bool:
        return bool((agent := self._agent()) and not agent.alive())

    def owns(self, variables: frozenset[str]) -> bool | None:
        """Whether a process with these variables is this lead's. None if there is no telling."""
        if not (self.record and self._agent()):
            return None
        return MARKS.variable(self.record.mark).keys() <= variables

    def look(self, *, has_tailed: bool) -> tuple[bool, str | None]:
        """Whether our lead is alive, and the folder that the backend has for it, if it says."""
        if self._template("probe"):
            status, said = self._run("probe")
            folder = said.partition("\n")[0] if status == 0 and said.startswith("/") else None
            return bool(self.record and status == 0), folder and os.path.realpath(folder)
        if not self.record or self.record.boot != boot_id():
            return False, None
        if agent := self._agent():
            return agent.alive(), None
        # A lead that a manager has yet to launch counts as alive, or a second would be started.
        overdue = self.record.uses_launcher and time.time() > self.record.at + _PATIENCE
        return bool(self._our_session()) or not (has_tailed or overdue), None

    def check(self) -> str:
        """The start command. Refuses what would keep this lead from starting, or stopping."""
        if not self._config.swarm.exec.start:
            raise Refusal(f"The exec backend needs swarm.exec.start in {paths.config_file()}.")
        filled = {key: self._fill(key, text) for key, text in self._config.swarm.exec if text}
        agent = self._agent_words()[0]
        if "{command}" in self._config.swarm.exec.start:
            self._require(agent)
        return filled["start"]

    def _require(self, agent: str) -> None:
        """Refuses an agent that the launcher could not start."""
        program = os.path.join(str(self._repo), agent) if "/" in agent else agent
        if not shutil.which(program, path=self._path()):
            raise Refusal(f"The agent {agent} was not found. Install it, or set swarm.agent.")
        if self._settings().sandbox:
            confining.require()
            home = bubblewrap.home_of(os.environ)
            confining.refuse_if_all_of_home(Path(str(self._repo)).resolve(), home)

    def start(self, command: str, token: str) -> None:
        record = Record(
            mark=new_id(),
            boot=boot_id(),
            at=time.time(),
            repo=str(self._repo),
            templates=self._config.swarm.exec,
        )
        self._write_launcher(record.mark, token)
        self._save(record)  # first, so that no crash leaves a lead that we do not know is ours
        log = self._folder / "log"
        files.write(log, b"")
        with log.open("ab") as output:
            shell = children.start(self._shell(command, record.repo), stdout=output, stderr=output)
        self._save(record.model_copy(update={"starter": Process.of_child(shell.pid)}))
        undecided = (None, 0) if record.uses_launcher else (None,)
        _until(lambda: self._agent() or shell.poll() not in undecided, _HANDOVER)
        if shell.poll() and not self._agent():
            self.forget()
            said = one_line(log.read_text(errors="replace"), 300)
            raise Refusal(f"swarm.exec.start exited with status {shell.returncode}. {said}")

    def stop(self, gone: Callable[[], bool]) -> None:
        """Stops the lead, and refuses unless `gone` then confirms that nothing is left of it."""
        assert self.record
        ours = self._our_session()
        if self._template("stop"):
            status, said = self._run("stop")
            if status and not (ours or self.has_ended):
                raise Refusal(
                    f"Its lead was NOT stopped: swarm.exec.stop exited with status {status}. "
                    f"{one_line(said, 300)}"
                )
        # An agent's tail has a session of its own, and so outlives the agent.
        for signals in ((SIGTERM, SIGCONT), (SIGKILL,)):
            _end(ours | MARKS.carrying(self.record.mark), signals)
        if not _until(gone, GRACE):
            raise Refusal("Its lead was NOT stopped: it is still there. Check swarm.exec.stop.")

    def forget(self) -> None:
        if not ((agent := self._agent()) and agent.alive()):
            runs.finish(confined.folder_of(self._state, self._slug))
        self._save(None)
        for name in ("launch", "pid"):
            (self._folder / name).unlink(missing_ok=True)

    def _save(self, record: Record | None) -> None:
        self.record = record
        with records(self._state).edit() as entries:
            entries.pop(self._slug, None)
            entries |= {self._slug: record.model_dump()} if record else {}

    def _agent(self) -> Process | None:
        """The process that the launcher became, alive or not."""
        with suppress(FileNotFoundError, IndexError):
            stat = (self._folder / "pid").read_bytes()
            return Process.from_stat(stat, self.record.boot) if self.record else None
        return None

    def _our_session(self) -> set[Process]:
        """What the start command ran itself, as opposed to what it handed to a manager."""
        starter = self.record and self.record.starter
        if not starter:
            return set()
        members = set()
        for pid in psutil.pids():
            with suppress(OSError):
                if os.getsid(pid) == starter.pid and (process := Process.find(pid)):
                    members.add(process)
        # The number is known to be our session's only while a process that we know is in it.
        return members if members & {starter, self._agent()} else set()

    def _template(self, key: str) -> str | None:
        """The configured template, unless `start` has changed since the lead was launched."""
        now = self._config.swarm.exec
        if not self.record:
            applies = self._config.swarm.backend == "exec" and self._repo
            return getattr(now, key) if applies else None
        then = self.record.templates
        template: str | None = getattr(now, key) if now.start == then.start else None
        return template or getattr(then, key)

    def _run(self, key: str) -> tuple[int, str]:
        command = self._fill(key, self._template(key) or "")
        with TemporaryFile() as output:  # not a pipe, which a daemon that it starts would hold open
            shell = children.start(self._shell(command, "/"), stdout=output, stderr=output)
            try:
                children.wait(shell, _PATIENCE)
            except children.Overdue:
                raise Refusal(f"swarm.exec.{key} did not finish in {_PATIENCE} s.") from None
            output.seek(0)
            said = os.fsdecode(output.read(4096))
        if shell.returncode in (126, 127):  # the shell could not run the command at all
            raise Refusal(f"swarm.exec.{key} could not be run. {one_line(said, 300)}")
        return shell.returncode, said

    def _shell(self, command: str, folder: str) -> children.Command:
        """The project's `env` is left to the launcher, as a manager may share this with others."""
        bare = Worker(pass_env=self._settings().pass_env)
        env = environment.of_caller(os.environ, self._config, bare)
        return children.Command(["/bin/sh", "-c", command], folder, env)

    def _fill(self, key: str, template: str) -> str:
        name, path = lead_brief.name_of(self._slug), str(briefs.path_of(self._state, self._slug))
        launcher = str(self._folder / "launch")
        agent = self._config.agent(self._settings().cli)
        opening = agent.opening(name, lead_brief.prompt(path))
        values = {
            "slug": self._slug,
            "name": name,
            "repo": self.record.repo if self.record and key != "start" else str(self._repo),
            "brief_path": path,
            "command": [launcher, *self._agent_words(), *opening],
        }
        return templates.fill(f"swarm.exec.{key}", template, values)

    def _settings(self) -> Project:
        return self._config.of_lead(self._slug)

    def _agent_words(self) -> list[str]:
        try:
            words = shlex.split(self._config.swarm.agent or "")
        except ValueError as error:
            raise Refusal(f"swarm.agent is not a command line: {error}.") from None
        if not words:
            project = self._settings()
            access = briefs.lead_access(self._state, self._slug, ["crux tail"])
            agent = self._config.agent(project.cli)
            words = [*project.command, *agent.interactive(project, access)]
        return [os.path.expanduser(words[0]), *words[1:]]

    def _path(self) -> str:
        path = (os.environ | self._config.project(self._slug).env).get("PATH", os.defpath)
        return f"{environment.install_crux(self._state)}:{path}"

    def _write_launcher(self, mark: str, token: str) -> None:
        variables = self._settings().env | MARKS.variable(mark)
        variables |= {
            "PATH": self._path(),
            "XDG_STATE_HOME": str(self._state.parent),
            "XDG_CONFIG_HOME": str(paths.config_home()),
            "CRUX_API_URL": remote_url() or "",
            "CRUX_RUN_TOKEN": token,
        }
        confine = [sys.executable, "-P", "-m", confined.__name__, self._slug, mark]
        lines = [
            "#!/bin/sh",
            "unset CRUX_API_TOKEN CRUX_RUN CRUX_ITEM",
            *(f"export {name}={shlex.quote(value)}" for name, value in variables.items()),
            f"cd {shlex.quote(str(self._repo))} || exit",
            f"cat {SCRIPT_STAT} > {shlex.quote(str(self._folder / 'pid'))}",
            f'exec {shlex.join(confine) if self._settings().sandbox else ""} "$@"\n',
        ]
        for folder in (self._folder.parent, self._folder):
            folder.mkdir(0o700, exist_ok=True)
        files.write(self._folder / "pid", b"")
        files.publish(self._folder / "launch", os.fsencode("\n".join(lines)), mode=0o700)


def _end(processes: set[Process], signals: tuple[Signals, ...]) -> None:
    for process in processes:
        process.send(*signals)
    _until(lambda: not any(process.alive() for process in processes), GRACE)


def _until(condition: Callable[[], object], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not (met := condition()) and time.monotonic() < deadline:
        time.sleep(0.03)
    return bool(met)
