"""The keys of `[worker]` that configure the agent CLI. `config.Worker` adds cruxd's own."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field


class Settings(BaseModel):
    """The values of `output_format`, `permission_mode` and `allow` are in claude's terms."""

    model_config = ConfigDict(defer_build=True)

    command: Annotated[list[str], Field(min_length=1)] = ["claude"]
    model: str | None = None
    output_format: Literal["json", "stream-json"] = "json"
    permission_mode: Literal[
        "acceptEdits", "auto", "bypassPermissions", "default", "dontAsk", "manual", "plan"
    ] = "acceptEdits"
    sandbox: bool = True
    allow: list[str] = Field(default_factory=list)
