import http.client
import socket
from contextlib import ExitStack, closing, suppress
from urllib.parse import urlsplit

import segno


def status_of(url, **headers):
    """None if nothing is listening."""
    parts = urlsplit(url)
    with closing(http.client.HTTPConnection(parts.netloc)) as connection:
        try:
            connection.request("GET", parts.path, headers=headers)
        except ConnectionRefusedError:
            return None
        return connection.getresponse().status


def restart(world):
    world.crux("daemon", "--stop")
    world.crux("ps")


def test_the_listener_is_off_until_asked_for_and_keeps_its_state_across_restarts(world):
    world.crux("ps")
    [daemon] = [p for p in world.processes() if p.pid == world.daemon().pid]
    assert not [c for c in daemon.net_connections("tcp") if c.status == "LISTEN"]
    link = world.crux("web", "--port", 0).stdout.strip()
    assert link.startswith("http://127.0.0.1:") and status_of(link) == 200
    restart(world)
    assert status_of(link) == 200
    assert link.startswith(world.json("web")["server"] + "/")
    assert world.json("web", "--off", "--sign-out") == {"address": None, "signed_out": 0}
    assert status_of(link) is None
    restart(world)
    assert not (world.state / "web.port").exists() and status_of(link) is None


def test_a_taken_port_is_named_and_never_stops_the_daemon(world):
    first = world.json("web", "--port", 0)["server"]
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in world.refused("web", "--port", taken.getsockname()[1])
    assert status_of(first + "/healthz") == 200
    world.crux("daemon", "--stop")
    with socket.create_server(("127.0.0.1", urlsplit(first).port)):
        world.crux("ps")
        assert "--port" in world.refused("web")
    assert world.json("web")["server"] == first


def test_a_second_user_of_the_machine_gets_another_port(world):
    with ExitStack() as held:
        with suppress(OSError):  # then someone else has it, which does as well
            held.enter_context(socket.create_server(("127.0.0.1", 7420)))
        assert urlsplit(world.json("web")["url"]).port != 7420


def test_with_a_remote_server_the_link_is_that_servers(world, make_world):
    world.configure(server={"listen": "127.0.0.1:0"})
    server = world.json("web")["server"]
    assert "server.listen" in world.refused("web", "--off")
    laptop = make_world("laptop")
    token = world.json("account", "token")["token"]
    laptop.env |= {"CRUX_API_URL": server, "CRUX_API_TOKEN": token}
    assert laptop.json("web")["url"].startswith(f"{server}/sign-in/")
    assert "no listener to change here" in laptop.refused("web", "--off")
    world.configure(server={"public_url": "https://crux.example/"})
    assert laptop.json("web")["url"].startswith("https://crux.example/sign-in/")
    assert laptop.daemon() is None


def test_a_worker_can_neither_get_a_link_nor_turn_the_listener_on(world):
    put = "from cruxd.cli.common import api\nfrom cruxd.protocol.web import routes\n"
    put += "api.ask(routes.LISTEN, on=True, port=0)"
    world.spawn(
        f"put = subprocess.run([sys.executable, '-c', {put!r}], capture_output=True, text=True)",
        "mark('said', crux('web').stderr + put.stderr)",
    )
    said = world.marked("said")
    assert "A run cannot sign in" in said and "only the server's own user" in said
    assert not (world.state / "web.port").exists()


def test_the_link_is_drawn_as_a_qr_code_and_other_apps_cookies_do_no_harm(world):
    printed = world.crux("web", "--port", 0)
    link = printed.stdout.strip()
    drawn = [row for row in printed.stderr.splitlines() if row and set(row) <= set("█▀▄ ")]
    dark = [[cell not in light for cell in row] for row in drawn for light in ("█▀", "█▄")]
    wanted = [list(map(bool, row)) for row in segno.make_qr(link, error="l").matrix_iter()]
    assert dark[: len(wanted)] == wanted
    assert "█" not in world.crux("web", "--json").stderr
    assert status_of(link, Cookie="; ".join(f"app{n}={'x' * 3000}" for n in range(30))) == 200
