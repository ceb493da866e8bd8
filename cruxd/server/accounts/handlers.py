"""Accounts, their tokens and their settings."""

import json
import os

from pydantic import ValidationError

from cruxd.protocol.accounts.operations import (
    Accounts,
    AddAccount,
    AddToken,
    ChangeSettings,
    Revoke,
    SetPushTargets,
    Settings,
    WorkerSilence,
)
from cruxd.protocol.accounts.routes import (
    AccountSettings,
    ListedAccount,
    NewToken,
    Revoked,
    Role,
    SilenceSettings,
    TargetsSet,
    Token,
)
from cruxd.server.accounts.queries import (
    ACCOUNT_NAMED,
    ADD_ACCOUNT,
    ADD_TOKEN,
    ALL_ACCOUNTS,
    GET_ACCOUNT,
    REVOKE_TOKENS,
    SET_PUSH_URLS,
    SET_SILENCE,
    TOKEN_IDS,
)
from cruxd.server.hub import Caller, Handler, fingerprint, new_token
from cruxd.server.store import Tx
from cruxd.server.web import sessions
from cruxd.system.errors import Refusal


async def ensure_first(tx: Tx) -> None:
    if not await tx.all(ALL_ACCOUNTS):
        await _add(tx, "default", ())


async def _add(tx: Tx, name: str, push_urls: tuple[str, ...]) -> int:
    given = {
        field: value
        for field in WorkerSilence.model_fields
        if (value := os.environ.get(f"CRUX_WORKER_SILENCE_{field.upper()}"))
    }
    try:
        silence = WorkerSilence.model_validate_strings(given)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        variable = f"CRUX_WORKER_SILENCE_{error['loc'][0]}".upper()
        raise Refusal(f"{variable}, in the server's environment: {error['msg']}.") from None
    account = await tx.one(ADD_ACCOUNT, name=name, push_urls=json.dumps(push_urls), **dict(silence))
    tx.ring("accounts")
    return account


async def _named(tx: Tx, name: str) -> int:
    if (account := await tx.first(ACCOUNT_NAMED, name=name)) is None:
        raise Refusal(f"There is no account {name}. `cruxd account list` shows them.", "not_found")
    return account


async def issue_token(
    tx: Tx, owner: int, role: Role = "user", actor: str | None = None, project: str | None = None
) -> Token:
    token = new_token()
    await tx.run(
        ADD_TOKEN,
        hash=fingerprint(token),
        owner=owner,
        role=role,
        actor=actor,
        project=project,
    )
    return {"token": token, "token_id": fingerprint(token)[:12]}


async def accounts(tx: Tx, caller: Caller, op: Accounts) -> list[ListedAccount]:
    return [
        ListedAccount(
            id=account.id,
            name=account.name,
            push_targets=len(account.push_urls),
            tokens=await tx.all(TOKEN_IDS, owner=account.id),
        )
        for account in await tx.all(ALL_ACCOUNTS)
    ]


async def add_account(tx: Tx, caller: Caller, op: AddAccount) -> NewToken:
    if await tx.first(ACCOUNT_NAMED, name=op.name) is not None:
        raise Refusal(f"{op.name} exists. `cruxd account token {op.name}` makes another token.")
    return {"name": op.name, **await issue_token(tx, await _add(tx, op.name, op.push_urls))}


async def add_token(tx: Tx, caller: Caller, op: AddToken) -> NewToken:
    return {"name": op.name, **await issue_token(tx, await _named(tx, op.name))}


async def revoke(tx: Tx, caller: Caller, op: Revoke) -> Revoked:
    token_id = fingerprint(op.token)[:12] if op.token and op.token.startswith("crux_") else op.token
    owner = await _named(tx, op.name)
    revoked = await tx.all(REVOKE_TOKENS, owner=owner, id=token_id)
    if op.token is not None and not revoked:
        raise Refusal(f"{op.name} has no such token, so nothing was revoked.", "not_found")
    # A stolen token may have been used to make a sign-in link.
    signed_out = await sessions.end_all(tx, owner)
    return {"name": op.name, "revoked": len(revoked), "signed_out": signed_out}


async def set_push_targets(tx: Tx, caller: Caller, op: SetPushTargets) -> TargetsSet:
    owner = await _named(tx, op.name)
    await tx.run(SET_PUSH_URLS, owner=owner, push_urls=json.dumps(op.push_urls))
    return {"name": op.name, "targets": len(op.push_urls)}


async def settings(tx: Tx, caller: Caller, op: Settings) -> AccountSettings:
    account = await tx.one(GET_ACCOUNT)
    silence = SilenceSettings(
        minutes=account.silence_minutes, reap=account.silence_reap, notify=account.silence_notify
    )
    return {"worker_silence": silence}


async def change_settings(tx: Tx, caller: Caller, op: ChangeSettings) -> AccountSettings:
    before = (await settings(tx, caller, Settings()))["worker_silence"]
    await tx.run(SET_SILENCE, **{**before, **op.worker_silence.model_dump(exclude_unset=True)})
    return await settings(tx, caller, Settings())


HANDLERS: list[Handler] = [
    accounts,
    add_account,
    add_token,
    revoke,
    set_push_targets,
    settings,
    change_settings,
]
