"""The database that a test gets."""


def fresh_database(folder):
    return str(folder / "crux.db")
