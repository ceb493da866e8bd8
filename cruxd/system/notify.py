"""One notification to one Apprise URL. Apprise is slow to import, so that waits for its use."""


def understood(url: str) -> bool:
    import apprise

    return bool(apprise.Apprise().add(url))


def notify(url: str, title: str, body: str) -> bool:
    import apprise

    target = apprise.Apprise()
    return bool(
        target.add(url)
        and target.notify(title=title, body=body, body_format=apprise.NotifyFormat.TEXT)
    )
