"""URLs as libpq takes them, and a PgBouncer between the server and its database."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import anyio
import pytest

from cruxd.protocol.runs.operations import Await, Spawn
from cruxd.protocol.threads.operations import List, NewThread
from cruxd.system.errors import Refusal
from tests.support.office import opened
from tests.support.postgres import free_port
from tests.support.world import until


@contextmanager
def pgbouncer(url, mode):
    if not (program := shutil.which("pgbouncer", path=f"{os.defpath}:/usr/sbin")):
        pytest.skip("PgBouncer is not installed")
    real, port = urlsplit(url), free_port()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        Path(folder, "users").write_text(f'"{real.username}" "{real.password}"\n')
        Path(folder, "ini").write_text(
            f"[databases]\n* = host=127.0.0.1 port={real.port}\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = md5\nauth_file = {folder}/users\npool_mode = {mode}\n"
            "server_round_robin = 1\n"
        )
        user = ["--user=postgres"] * (os.geteuid() == 0)  # It will not run as root.
        with subprocess.Popen([program, "--quiet", *user, f"{folder}/ini"]) as pooler:
            try:
                until(lambda: listens(port))
                yield url.replace(f":{real.port}/", f":{port}/")
            finally:
                pooler.kill()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.parametrize("mode", ["session", "transaction"])
async def test_two_servers_work_through_pgbouncer_and_hear_each_other(url, mode):
    with pgbouncer(url, mode) as pooled:
        async with opened(pooled) as first, opened(pooled, "second") as second:
            async with anyio.create_task_group() as tasks:
                for office in (first, second) * 10:
                    tasks.start_soon(office.do, NewThread(project="web", text="A task"))
                    tasks.start_soon(office.do, List())
            assert len(await second.do(List())) == 20
            await first.do(Spawn(item=1))
            host = first.host()
            [run] = await host.take()
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(host.end, run)
                with anyio.fail_after(60):
                    assert (await second.do(Await(item=1, wait=600)))["ending"] == "reported"


async def test_the_options_of_libpq_are_taken(url):
    options = "connect_timeout=5&sslmode=disable&keepalives=1&keepalives_idle=30"
    async with opened(f"{url}?{options}") as office:
        assert await office.do(List()) == []
    with pytest.raises(Refusal, match="connect_timeout"):
        async with opened(f"{url}?connect_timeout=soon"):
            pass
