"""What really happened, written by those who did it. cruxd never reads or writes here."""

import os
from contextlib import suppress

import psutil


class Ledger:
    """A file for each thread, and one each of kills and outages. Appends are atomic."""

    def __init__(self, path):
        self.path = path
        path.mkdir(exist_ok=True)

    def note(self, name, line):
        fd = os.open(self.path / str(name), os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        os.write(fd, f"{line}\n".encode())
        os.close(fd)

    def lines(self, name):
        try:
            return (self.path / str(name)).read_text().splitlines()
        except FileNotFoundError:
            return []

    def runs(self, item, word):
        """The runs that wrote this word, `started` or `resumed`."""
        return [line.split()[1] for line in self.lines(item) if line.startswith(word)]

    def process(self, item, pid):
        """The live process with this pid, if it is still one of this thread's run."""
        with suppress(psutil.Error):
            process = psutil.Process(pid)
            env = process.environ()
            if (env.get("LEDGER"), env.get("CRUX_ITEM")) == (str(self.path), str(item)):
                return process

    def killing(self, role, moment):
        self.note("kills", f"{role}, {moment}")
