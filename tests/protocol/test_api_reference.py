from cruxd.server.api import application
from tests.support import api_reference


def test_the_reference_is_in_step_with_the_operations():
    in_step = api_reference.PAGE.read_text() == api_reference.page()
    assert in_step, f"docs/api.md is out of date. Run: {api_reference.COMMAND}"


def test_the_reference_names_every_route_that_is_served():
    routes = application(None, private=True).router.routes()
    served = {f"{r.method} {r.resource.canonical}" for r in routes if r.method != "HEAD"}
    page = api_reference.PAGE.read_text()
    missing = sorted(route for route in served if f"`{route}`" not in page)
    assert not missing, f"Run {api_reference.COMMAND}, or add these to its introduction."
