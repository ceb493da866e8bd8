"""The command line's entry point, which turns each failure into a message and an exit status."""

import io
import os
import sys

from cruxd.system.errors import Refusal, Unreachable
from cruxd.system.text import clean


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # for a locale that is not UTF-8
    try:
        status = _run()
        for stream in filter(None, (sys.stdout, sys.stderr)):
            stream.flush()
        os._exit(status or 0)  # A plain exit spends 5 ms taking apart what dies anyway.
    except BrokenPipeError:  # The reader has gone, as `head` does, so nothing can be flushed.
        os._exit(1)
    except (KeyboardInterrupt, Refusal, Unreachable, OSError, BaseExceptionGroup) as raised:
        cause: BaseException = raised
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        if isinstance(cause, KeyboardInterrupt):
            sys.exit(130)
        if not isinstance(cause, Refusal | Unreachable | OSError):
            raise
        _fail(str(cause), 5 if isinstance(cause, Unreachable) else 2)


def _run() -> int | None:
    # Prompts and status bars call `ps` all day, and importing click would be a third of its time.
    if sys.argv[1:] in (["ps"], ["ps", "--json"]):
        from cruxd.cli.runs import listing

        listing.show(as_json="--json" in sys.argv)
        return 0
    from cruxd.cli import group

    return group.run()


def _fail(message: str, status: int) -> None:
    if "CRUX_RUN_TOKEN" in os.environ:  # An agent has the program only under its short name.
        message = message.replace("`cruxd ", "`crux ")
    sys.stderr.write(f"cruxd: {clean(message)}\n")
    sys.exit(status)
