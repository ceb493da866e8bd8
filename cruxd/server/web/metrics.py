"""An account's gauges, in Prometheus's text format."""

import json
from collections.abc import Mapping
from typing import Literal

from cruxd.protocol.web.routes import GaugeReadings

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


def exposition(gauges: GaugeReadings) -> str:
    def by(label: str, values: Mapping[str, int]) -> dict[str, float]:
        return {_labels(**{label: name}): value for name, value in values.items()}

    def by_host(key: Literal["up", "gate_closed"]) -> dict[str, float]:
        return {_labels(host=h["name"], id=h["id"]): int(h[key]) for h in gauges["hosts"]}

    families: list[tuple[str, str, Mapping[str, float]]] = [
        ("runs_open", "Runs that have not ended.", by("state", gauges["runs"])),
        (
            "runs_ended_24h",
            "Runs that ended in the last 24 hours.",
            by("ending", gauges["endings"]),
        ),
        ("spend_24h_usd", "What those runs cost.", {"": gauges["cost_usd"]}),
        (
            "threads_open",
            "Threads that are neither done nor dropped.",
            by("project", gauges["threads"]),
        ),
        ("needs_open", "Needs that wait for an answer.", {"": gauges["needs"]}),
        ("pushes_unsent", "Pushes that some target has yet to get.", {"": gauges["pushes"]}),
        ("host_up", "1 if the host is in touch with the server.", by_host("up")),
        ("host_gate_closed", "1 if paused, drained or in an incident.", by_host("gate_closed")),
    ]
    lines = []
    for name, meaning, samples in families:
        lines += [f"# HELP cruxd_{name} {meaning}", f"# TYPE cruxd_{name} gauge"]
        lines += [f"cruxd_{name}{labels} {value}" for labels, value in samples.items()]
    return "\n".join(lines) + "\n"


def _labels(**labels: str) -> str:
    # The values hold no control characters, and all else is escaped as in JSON.
    pairs = (f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in labels.items())
    return "{" + ",".join(pairs) + "}"
