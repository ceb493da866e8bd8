from cruxd.protocol.accounts.operations import AddAccount, AddToken
from cruxd.system.errors import Unreachable
from tests.web import night


async def scrape(office, stranger, op):
    token = (await office.do(op))["token"]
    text = await stranger.get("/metrics", headers={"Authorization": f"Bearer {token}"})
    samples = (line.rsplit(" ", 1) for line in text.splitlines() if not line.startswith("#"))
    return {name: float(value) for name, value in samples}


async def test_metrics_need_a_token_and_describe_its_account(office, visitor):
    host = await night.work(office)
    await office.host(name='a "b" \\ é').poll()
    await visitor.get("/metrics", 401)
    samples = await scrape(office, visitor, AddToken(name="default"))
    assert samples['cruxd_runs_open{state="running"}'] == 1
    assert samples['cruxd_runs_ended_24h{ending="reported"}'] == 2
    assert samples['cruxd_threads_open{project="api"}'] == 3
    assert samples[f'cruxd_host_up{{host="laptop",id="{host.id}"}}'] == 1
    assert samples["cruxd_needs_open"] == 1 and round(samples["cruxd_spend_24h_usd"], 2) == 7.07
    assert any('host="a \\"b\\" \\\\ é"' in name for name in samples)
    assert set((await scrape(office, visitor, AddAccount(name="other"))).values()) == {0}


async def test_healthz_needs_no_token_and_fails_with_the_database(office, stranger, monkeypatch):
    assert await stranger.get("/healthz", headers={"Host": "probe"}) == '{"ok": true}'

    async def down(*_):
        raise Unreachable("The database at db.internal failed.")

    monkeypatch.setattr(office.db, "_transact", down)
    assert await stranger.get("/healthz", 503) == '{"ok": false, "code": "unavailable"}'
