from tests.chaos import run


def test_every_run_starts_once_and_ends_once_on_two_servers_and_three_hosts():
    status, said = run(
        "--layout", "cluster", "--runs", 200, "--kills", 20, "--sandboxed", 0, "--bound", 100
    )
    assert status == 0, said
    for outage in ("PostgreSQL restarted", "server killed", "host cut off"):
        assert outage in said
