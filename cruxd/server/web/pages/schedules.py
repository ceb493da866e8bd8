"""What the buttons of the schedules do."""

import re

from cruxd.protocol.schedules.operations import (
    AddSchedule,
    PauseSchedule,
    RemoveSchedule,
    RunSchedule,
)
from cruxd.server.web.pages.forms import Form, Sequel
from cruxd.system.errors import Refusal


async def add(form: Form) -> Sequel:
    """The form's `days` is the last field of a cron expression, and the browser gives its zone."""
    if not (time := re.fullmatch(r"(\d\d):(\d\d)", form["time"])):
        raise Refusal("Give the time of day, such as 02:00.", "invalid")
    added = await form.perform(
        AddSchedule,
        name=form["name"].strip(),
        cron=f"{int(time[2])} {int(time[1])} * * {form['days']}",
        timezone=form["timezone"],
        spawn={"project": form["project"], "new": form.text},
    )
    return {"said": f"{added['name']} is added."}


async def run(form: Form) -> Sequel:
    queued = await form.perform(RunSchedule, name=form["name"])
    return {"location": f"/threads/{queued['item']}"}


async def pause(form: Form) -> Sequel:
    await form.perform(PauseSchedule, name=form["name"], paused=form["do"] == "pause-schedule")
    return {}


async def remove(form: Form) -> Sequel:
    await form.perform(RemoveSchedule, name=form["name"])
    return {"said": f"{form['name']} is removed. Its threads stay."}
