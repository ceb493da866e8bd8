"""Runs a git filter outside the sandbox for a git inside it, so that the filter's key stays out.

Run as a program, this file is the end that git starts in the sandbox. It sends a line that names
its folder and the filter, and then the file. The answer is one byte, the filter's exit status, and
then the filtered file.
"""

import json
import os
import socket
import sys

TYPE_CHECKING = False  # Git starts this program once for each file, and `typing` is slow to import.
if TYPE_CHECKING:
    from cruxd.system.sandbox.warden.orders import Filter

_PATIENCE = 120
_LONGEST_LINE = 1 << 16


def serve(filters: "list[Filter]", client: socket.socket) -> None:
    import subprocess
    import tempfile

    with client.makefile("rb", buffering=0) as request:  # Unbuffered, as the rest is the filter's.
        line = request.readline(_LONGEST_LINE).decode(errors="replace").rstrip("\n")
    asked = next((f for f in filters if json.dumps([f["folder"], f["setting"]]) == line), None)
    if not asked:
        return
    with tempfile.TemporaryFile() as output:
        try:
            done = subprocess.run(
                ["/bin/sh", "-c", asked["command"]],
                cwd="/",
                env=asked["env"],
                stdin=client.fileno(),
                stdout=output,
                stderr=subprocess.DEVNULL,
                timeout=_PATIENCE,
                check=False,
            )
        except subprocess.TimeoutExpired:
            return
        client.sendall(bytes([done.returncode != 0]))
        output.seek(0)
        client.sendfile(output)


def _ask(port: int, setting: str) -> None:
    with socket.create_connection(("127.0.0.1", port)) as warden:
        warden.sendall(json.dumps([os.getcwd(), setting]).encode() + b"\n")
        while chunk := sys.stdin.buffer.read(1 << 16):
            warden.sendall(chunk)
        warden.shutdown(socket.SHUT_WR)
        if warden.recv(1) != b"\0":
            sys.exit(f"{setting} failed outside the sandbox, where its key is kept.")
        while chunk := warden.recv(1 << 16):
            sys.stdout.buffer.write(chunk)


if __name__ == "__main__":
    _ask(int(sys.argv[1]), sys.argv[2])
