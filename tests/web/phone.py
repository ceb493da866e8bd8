"""What a thumb does to a page in Playwright."""


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def middle_of(locator):
    locator.click(trial=True)  # This waits until the element takes taps.
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def lose_replies(page):
    """Lets each form reach the server, and keeps its reply from the page."""

    def lose(route):
        if route.request.method != "POST":
            return route.fallback()
        route.fetch()
        route.abort()

    page.route(lambda url: "/live" not in url, lose)


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= visualViewport.width")
