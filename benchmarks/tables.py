"""Prints figures as Markdown tables."""


def table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(shown, row)) + " |")
    print(flush=True)


def by_contender(figures, measures):
    """A column for each contender, and a row for each of `measures`, which maps keys to labels."""
    rows = ([label, *(own.get(key) for own in figures.values())] for key, label in measures.items())
    table(["Measure", *figures], rows)


def shown(cell):
    if isinstance(cell, float):
        return f"{cell:,.0f}" if cell >= 20 else f"{cell:.1f}"
    return "" if cell is None else str(cell)
