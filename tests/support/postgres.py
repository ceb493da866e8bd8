"""A throwaway PostgreSQL on loopback.

`python -m tests.support.postgres COMMAND...` runs a command beside one. Tests that it starts find
the cluster in TEST_POSTGRES_URL, and `fresh_database` then gives each a database there.
"""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

VARIABLE = "TEST_POSTGRES_URL"


def program(name):
    """Debian keeps the server's programs off the PATH."""
    debian = Path("/usr/lib/postgresql").glob(f"*/bin/{name}")
    found = max(debian, key=lambda path: float(path.parts[-3]), default=None) or shutil.which(name)
    assert found, f"PostgreSQL's {name} is missing. On Debian: apt-get install postgresql"
    return found


def psql(url, *statements):
    """Runs each statement by itself, and returns what they print."""
    command = [program("psql"), "-XAtq", "-v", "ON_ERROR_STOP=1", url]
    done = subprocess.run(command, input=";\n".join(statements), text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def create_database(url, name):
    """In the cluster at `url`, unless it is there already. Returns its URL."""
    psql(
        url,
        f"SELECT 'CREATE DATABASE {name}' "
        f"WHERE NOT EXISTS (SELECT FROM pg_database WHERE datname = '{name}') \\gexec",
    )
    return f"{url.rpartition('/')[0]}/{name}"


def free_port():
    """Below the ephemeral range, so that no client's socket takes it during a restart."""
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", 20000 + secrets.randbelow(12000)))
            return probe.getsockname()[1]


class Cluster:
    """`with Cluster() as cluster:` makes and starts one. Only a `durable` one calls fsync."""

    def __init__(self, durable=False):
        self.durable = durable
        self.port = free_port()
        self.password = secrets.token_hex(12)
        self.url = f"postgresql://cruxd:{self.password}@127.0.0.1:{self.port}/postgres"

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="cruxd-postgres-"))
        try:
            self._create()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if (self.folder / "data/postmaster.pid").exists():
            self.stop("immediate")
        shutil.rmtree(self.folder)

    def _create(self):
        (self.folder / "password").write_text(self.password)
        if os.geteuid() == 0:
            for path in (self.folder, self.folder / "password"):
                shutil.chown(path, "postgres")
        options = "--auth=md5 --pwfile=password --encoding=UTF8 --locale=C.UTF-8 --no-sync"
        self._run("initdb", "--username=cruxd", *options.split())
        with (self.folder / "data/postgresql.conf").open("a") as settings:
            settings.write(
                f"listen_addresses = '127.0.0.1'\nport = {self.port}\n"
                f"unix_socket_directories = ''\nfsync = {self.durable}\n"
            )

    def _run(self, name, *args):
        # PostgreSQL will not run as root.
        user = {"user": "postgres", "group": "postgres", "extra_groups": []}
        done = subprocess.run(
            [program(name), "-D", "data", *args],
            cwd=self.folder,
            env={"PATH": "/usr/bin:/bin"},
            text=True,
            capture_output=True,
            **user if os.geteuid() == 0 else {},
        )
        log = self.folder / "log"
        assert done.returncode == 0, done.stderr + (log.read_text()[-2000:] if log.exists() else "")

    def start(self):
        self._run("pg_ctl", "start", "--wait", "--log=log")

    def stop(self, mode="fast"):
        """`immediate` is a crash: the next start recovers from the write-ahead log."""
        self._run("pg_ctl", "stop", "--wait", f"--mode={mode}")

    def restart(self, mode="fast"):
        self.stop(mode)
        self.start()

    def database(self, name):
        return create_database(self.url, name)


def main(command):
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Cluster() as cluster:
        return subprocess.run(command, env=os.environ | {VARIABLE: cluster.url}).returncode


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if sys.argv[1:] else __doc__)
