"""The engine for several servers: one PostgreSQL database, whose clock and wake-ups they share.

A writer holds its account's advisory lock until it commits. A reader takes no lock, and sees one
snapshot. Topics cross to the other servers by NOTIFY, which is delivered only on commit.
"""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, nullcontext, suppress
from functools import cache, partial
from typing import Any
from urllib.parse import parse_qsl

import anyio
import asyncpg
import structlog

from cruxd.server.store.database import Database, T, Tx
from cruxd.server.store.sql import Columns, Query, check_version, migrations
from cruxd.server.store.wakeups import Listener
from cruxd.system.bell import Bell
from cruxd.system.errors import Refusal, Unreachable

log = structlog.get_logger()

PATIENCE = 10.0  # seconds for which a server may hold a lock and say nothing
_CONNECTIONS = 8
_POOLED_LOOK = 2  # Behind a pooler, another server's commit is noticed within this many seconds.
# These tune libpq or another client. asyncpg would send them to the server, which refuses them.
_CLIENT_OPTIONS = ("connect_timeout", "keepalives", "tcp_user_timeout", "pgbouncer")
_LOCKS = 0x63727578  # "crux": the first half of each lock's key. The account is the second.
_SCHEMA_LOCK = 2**31 - 1
# The SQLSTATEs that blame the database's condition, and not the query.
_OUTAGES = ("08", "25", "28", "3D", "40", "53", "55", "57", "58", "XX")
_FAULTS = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)

_NOW = "SELECT date_part('epoch', clock_timestamp())"
_LOCK = f"{_NOW} FROM pg_advisory_xact_lock({_LOCKS}, $1)"
_NOTIFY = "SELECT pg_notify('cruxd', $1 || topic) FROM unnest($2::text[]) AS topic"
# idle_in_transaction_session_timeout would miss a server that froze in the middle of a message.
_EVICT = f"""
    SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE locktype = 'advisory' AND granted AND classid = {_LOCKS} AND objid = $1
        AND database = datid AND datname = current_database() AND wait_event_type = 'Client'
        AND state_change < clock_timestamp() - make_interval(secs => $2)
"""
_SKIP_NUMBERS = Query(
    "skip_numbers",
    """SELECT setval(numbers, greatest(:used, nextval(numbers) - 1))
    FROM pg_get_serial_sequence('items', 'id') AS numbers""",
    int,
)
_TOKEN = re.compile(r"--.*|'[^']*'|(?<!:):([a-z_]\w*)")


class Postgres(Database):
    def __init__(self, url: str) -> None:
        super().__init__()
        self.name = _without_secrets(url)
        self._url, self._connect_timeout = _for_asyncpg(url)
        self._pooled = True  # This is the safe guess until a connection has shown otherwise.
        # This marks the server's own NOTIFY messages, so that it can ignore them.
        self._signature = os.urandom(8).hex()
        self._turns: dict[int, asyncio.Lock] = {}

    async def number_after(self, tx: Tx, used: int) -> None:
        await tx.run(_SKIP_NUMBERS, used=used)

    async def connect(self, **options: Any) -> asyncpg.Connection:
        connection = await asyncpg.connect(
            self._url,
            timeout=self._connect_timeout,
            server_settings={"application_name": "cruxd"},  # A pooler would refuse any other.
            # Behind a pooler, the next transaction may not find a statement that this one prepared.
            statement_cache_size=0 if self._pooled else 1024,
            # A plan made for an empty table scans it, and would be kept while the table filled.
            max_cached_statement_lifetime=5,
            **options,
        )
        if not self._pooled:
            await connection.execute("SET tcp_keepalives_idle = 60")
        # sum() of integers is `numeric`, which would arrive as a Decimal that JSON cannot hold.
        await connection.set_type_codec(
            "numeric", schema="pg_catalog", encoder=str, decoder=_number
        )
        return connection

    @asynccontextmanager
    async def session(self) -> AsyncIterator[asyncpg.Connection]:
        """A connection for setting up, where any fault is the operator's to fix."""
        try:
            connection = await self.connect()
        except (ValueError, OverflowError):  # The error's text might quote the password.
            raise Refusal(_MALFORMED) from None
        except (OSError, asyncpg.CannotConnectNowError) as error:
            raise Unreachable(self._failed(error)) from None
        except _FAULTS as error:
            raise Refusal(self._failed(error)) from None
        try:
            if connection.get_settings().server_encoding != "UTF8":
                raise Refusal(f"{self.name} is not in UTF-8. Make it with `createdb -E UTF8`.")
            yield connection
        except _FAULTS as error:
            raise Refusal(self._failed(error)) from None
        finally:
            connection.terminate()

    def _failed(self, error: Exception) -> str:
        cause = str(error).partition("\n")[0].rstrip(".") or "no answer"
        return f"The database {self.name} failed: {cause}."

    @asynccontextmanager
    async def _connected(self) -> AsyncIterator[None]:
        async with self.session() as connection:
            await migrate(connection, self.name)
            # A pooler such as PgBouncer gives its client a process id that it has made up.
            backend = await connection.fetchval("SELECT pg_backend_pid()")
            self._pooled = backend != connection.get_server_pid()
            await connection.execute("COMMIT")
        self._pool = await asyncpg.create_pool(
            min_size=0,
            max_size=_CONNECTIONS,
            connect=lambda *_, **__: self.connect(command_timeout=PATIENCE * 2),
            reset=_nothing_to_reset,
        )
        relay = asyncio.create_task(self._relay())
        try:
            yield
        finally:
            relay.cancel()
            self._pool.terminate()
            with anyio.CancelScope(shield=True):
                await asyncio.wait([relay])

    async def _transact(
        self,
        account: int,
        work: Callable[[Tx], Awaitable[T]],
        writes: bool,
        listener: Listener | None,
    ) -> T:
        with self._outages():
            return await (self._write if writes else self._read)(account, work, listener)

    async def _read(
        self, account: int, work: Callable[[Tx], Awaitable[T]], listener: Listener | None
    ) -> T:
        # The snapshot is older than anything that `work` goes on to watch.
        with self.catching_up(listener) if listener else nullcontext():
            async with self._borrowed() as connection:
                await connection.execute(_begin("REPEATABLE READ READ ONLY"))
                now = await connection.fetchval(_NOW)
                result = await work(Tx(self, partial(_execute, connection), account, now, listener))
                await connection.execute("COMMIT")
                return result

    async def _write(
        self, account: int, work: Callable[[Tx], Awaitable[T]], listener: Listener | None
    ) -> T:
        # Writers queue here first, so that a busy account ties up one connection, not the pool.
        turn = self._turns.setdefault(account, asyncio.Lock())
        async with asyncio.timeout(PATIENCE * 3):
            await turn.acquire()
        try:
            async with self._borrowed() as connection:
                now = await begin(connection, account)
                tx = Tx(self, partial(_execute, connection), account, now, listener)
                result = await work(tx)
                if tx.rung:
                    await connection.execute(_NOTIFY, self._signature, list(tx.rung))
                try:
                    await connection.execute("COMMIT")
                finally:
                    self.wake(tx.rung)  # a commit whose answer was lost may still have happened
                return result
        finally:
            turn.release()

    @asynccontextmanager
    async def _borrowed(self) -> AsyncIterator[asyncpg.Connection]:
        async with self._pool.acquire(timeout=PATIENCE * 2) as connection:
            try:
                yield connection
            except BaseException as error:
                with suppress(*_FAULTS):
                    if _is_outage(error):  # a silent connection would not answer a ROLLBACK either
                        connection.terminate()
                    else:
                        await connection.execute("ROLLBACK")
                raise

    @contextmanager
    def _outages(self) -> Iterator[None]:
        try:
            yield
        except _FAULTS as error:
            if _is_outage(error):
                raise Unreachable(self._failed(error)) from error
            raise

    async def _relay(self) -> None:
        """Passes on the other servers' wake-ups, for as long as this one runs."""
        while self._pooled:  # No session lasts long enough to LISTEN, so everyone looks again.
            await asyncio.sleep(_POOLED_LOOK)
            self.wake_everyone()
        while True:
            with suppress(*_FAULTS):
                connection = await self.connect(command_timeout=PATIENCE)
                try:
                    await self._hear(connection)
                except _FAULTS as error:
                    log.warning("database_lost", error=self._failed(error))
                finally:
                    connection.terminate()
            await asyncio.sleep(0.5)

    async def _hear(self, connection: asyncpg.Connection) -> None:
        def heard(_connection: object, _pid: int, _channel: str, payload: str) -> None:
            if not payload.startswith(self._signature):
                self.wake([payload[len(self._signature) :]])

        closed = Bell()
        connection.add_termination_listener(lambda _connection: closed.ring())
        await connection.add_listener("cruxd", heard)
        self.wake_everyone()  # Wake-ups may have been missed while there was no connection.
        while True:
            await closed.wait(PATIENCE)
            await connection.execute("SELECT 1")  # A broken connection shows only when it is used.


def _begin(isolation: str) -> str:
    """Settings are made for each transaction, because a pooler keeps none for a session."""
    return (
        f"BEGIN ISOLATION LEVEL {isolation}; SET LOCAL jit = off; "
        f"SET LOCAL lock_timeout = '{PATIENCE / 2}s'; "
        f"SET LOCAL idle_in_transaction_session_timeout = '{PATIENCE * 6}s'"
    )


async def begin(connection: asyncpg.Connection, lock: int) -> float:
    """Opens a transaction that holds a lock, and returns the time at which it got it."""
    while True:
        # Each statement must see all that the lock's last holder committed.
        await connection.execute(_begin("READ COMMITTED"))
        try:
            return float(await connection.fetchval(_LOCK, lock))
        except asyncpg.LockNotAvailableError:
            await connection.execute("ROLLBACK")
            if await connection.fetch(_EVICT, lock, PATIENCE):
                log.warning("silent_server_evicted", account=lock)


async def migrate(connection: asyncpg.Connection, name: str) -> None:
    """Brings the schema up to date, in a transaction that it leaves open."""
    scripts = migrations("BIGINT GENERATED BY DEFAULT AS IDENTITY PRIMARY KEY")
    await begin(connection, _SCHEMA_LOCK)
    await connection.execute("CREATE TABLE IF NOT EXISTS schema_versions (version INTEGER)")
    version = await connection.fetchval("SELECT coalesce(max(version), 0) FROM schema_versions")
    check_version(name, version, len(scripts))
    for number, script in enumerate(scripts[version:], version + 1):
        await connection.execute(f"{script}\n;INSERT INTO schema_versions VALUES ({number})")


@cache
def positional(sql: str) -> tuple[str, tuple[str, ...]]:
    """Rewrites each `:name` as `$n`, and lists the names in that order."""
    names = tuple(dict.fromkeys(name for name in _TOKEN.findall(sql) if name))
    return _TOKEN.sub(lambda m: f"${names.index(m[1]) + 1}" if m[1] else m[0], sql), names


def storable(value: Any) -> Any:
    """PostgreSQL's text cannot hold NUL, and an outcome that has one must still be delivered."""
    return value.replace("\0", "\ufffd") if isinstance(value, str) else value


async def _execute(
    connection: asyncpg.Connection, sql: str, arguments: dict[str, Any]
) -> list[Columns]:
    text, names = positional(sql)
    rows = await connection.fetch(text, *[storable(arguments[name]) for name in names])
    return [dict(row.items()) for row in rows]


def _number(text: str) -> float:
    return float(text) if "." in text else int(text)


async def _nothing_to_reset(_connection: asyncpg.Connection) -> None:
    """Saves the pool a round trip: no transaction leaves anything behind in its session."""


def _is_outage(error: BaseException) -> bool:
    if isinstance(error, asyncpg.PostgresError):
        return str(error.sqlstate).startswith(_OUTAGES)
    return isinstance(error, _FAULTS)


_MALFORMED = (
    "The database's URL is malformed. Write postgresql://USER:PASSWORD@HOST:PORT/NAME,\n"
    "with any of @ / ? # in the password percent-encoded, or put the password in ~/.pgpass."
)


def _for_asyncpg(url: str) -> tuple[str, float]:
    """The URL without the options that asyncpg does not know, and the time allowed to connect."""
    address, _, query = url.partition("?")
    options = query.split("&") if query else []
    timeout = dict(parse_qsl(query)).get("connect_timeout", "0")
    if not timeout.isdecimal():
        raise Refusal("connect_timeout, in the database's URL, must be a whole number of seconds.")
    kept = "&".join(option for option in options if not option.startswith(_CLIENT_OPTIONS))
    return f"{address}?{kept}" if kept else address, int(timeout) or PATIENCE


def _without_secrets(url: str) -> str:
    """Refuses a URL in which a password's own punctuation would make it pass for a host."""
    if not (parts := re.fullmatch(r"\w+://(?:[^@/?#]*@)?([^@?#]*)(?:\?[^@#]*)?", url)):
        raise Refusal(_MALFORMED)
    return f"postgresql://{parts[1]}"
