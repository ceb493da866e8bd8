"""Sends log events to the journal under systemd, to a terminal as lines, and elsewhere as JSON."""

import json
import logging
import sys
from contextlib import suppress
from datetime import UTC, datetime
from typing import NoReturn

import structlog
from structlog.typing import EventDict

from cruxd.system.linux import systemd
from cruxd.system.text import clean

_PRIORITIES = {"critical": 2, "error": 3, "warning": 4, "info": 6}


def _line(event: EventDict) -> str:
    fields = (f"{key}={value}" for key, value in event.items() if key not in ("event", "level"))
    return clean(" ".join([event["event"], *fields]))


def _to_journal(event: EventDict) -> None:
    fields = {key.upper(): str(value) for key, value in event.items()}
    priority = str(_PRIORITIES[event["level"]])
    systemd.journal(
        fields | {"MESSAGE": _line(event), "PRIORITY": priority, "SYSLOG_IDENTIFIER": "cruxd"}
    )


def _to_terminal(event: EventDict) -> None:
    sys.stderr.write(f"{datetime.now():%H:%M:%S} {event['level']:<7} {_line(event)}\n")


def _to_file(event: EventDict) -> None:
    sys.stderr.write(json.dumps({"at": datetime.now(UTC), **event}, default=str) + "\n")


def configure(level: int = logging.INFO, *, readable: bool = False) -> None:
    if systemd.stderr_is_journal():
        send = _to_journal
    else:
        send = _to_terminal if readable or sys.stderr.isatty() else _to_file

    def emit(_logger: object, _method: str, event: EventDict) -> NoReturn:
        with suppress(OSError):  # a full disk or a closed terminal must not stop a supervisor
            send({key: value for key, value in event.items() if value is not None})
        raise structlog.DropEvent

    structlog.configure(
        processors=[structlog.processors.add_log_level, structlog.processors.format_exc_info, emit],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        cache_logger_on_first_use=True,
    )
