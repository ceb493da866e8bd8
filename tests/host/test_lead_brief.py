"""What a lead's brief teaches, and what it takes from the configuration."""

import re
from typing import get_args

from cruxd.config import Config
from cruxd.contract import access
from cruxd.host.leads import briefs
from cruxd.protocol.threads.routes import NeedKind


def brief(state, **config):
    return briefs.refresh(state, Config.model_validate(config), "web", state, native=True)


def test_it_teaches_every_kind_of_need_and_only_commands_that_the_lead_may_run(tmp_path):
    text = brief(tmp_path, projects={"web": {"lead_may": ["merge"]}})
    needs = [f"- `{kind}`:" for kind in get_args(NeedKind)]
    for words in (*needs, "--reopen", "--drop", "crux say", "ITEM --checked", "crux merge 2 3 4"):
        assert words in text
    allowed = {command.split()[1] for command in access.of_reader("lead").commands}
    assert set(re.findall(r"crux (\w+)", text)) <= allowed
    assert "crux merge" not in brief(tmp_path)


def test_it_follows_the_description_and_the_owners_instructions(tmp_path):
    common = {"lead_instructions": "Keep {braces}."}
    text = brief(tmp_path, worker=common, projects={"web": {"description": "The {shop}"}})
    assert "- Project: The {shop}\n" in text and text.endswith("Keep {braces}.\n")
    text = brief(tmp_path, worker=common, projects={"web": {"lead_instructions": "Be brief."}})
    assert text.endswith("Be brief.\n") and "braces" not in text and "Project:" not in text
