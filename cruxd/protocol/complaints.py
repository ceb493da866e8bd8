"""Words what is wrong with a request's field, for the person who typed it."""

from pydantic_core import ErrorDetails

# The fields whose names on the wire are not what people call them.
_NOUNS = {"new": "task", "item": "thread's number (item)", "before": "place to page from (before)"}
_FAULTS = {
    "missing": "is missing",
    "literal_error": "must be {expected}",
    "greater_than": "must be more than {gt}",
    "greater_than_equal": "must be at least {ge}",
    "less_than": "is too large",
    "less_than_equal": "must be at most {le}",
    "string_too_long": "may be up to {max_length} characters long",
    "too_long": "may have up to {max_length} entries",
    "too_short": "must have {min_length} or more entries",
    "finite_number": "must be a finite number",
    "int": "must be a whole number",
    "float": "must be a number",
    "bool": "must be true or false",
    "string_type": "must be text",
    "list": "must be a list",
    "tuple": "must be a list",
    "dict": "must be an object",
    "model": "must be an object",
}


def complaint(error: ErrorDetails) -> str:
    """One sentence. It never repeats the value, which may be huge or secret."""
    # A location also names the branch of a union that was tried, such as `constrained-int`.
    names = (str(part) for part in error["loc"])
    place = ".".join(name for name in names if "[" not in name and "constrained-" not in name)[:100]
    kind = error["type"]
    if kind == "extra_forbidden":
        return f"This request has no field called {place}."
    if kind == "value_error":
        fault = error["msg"].removeprefix("Value error, ")
    else:
        wording = _FAULTS.get(kind) or _FAULTS.get(kind.partition("_")[0], "is not in a valid form")
        fault = wording.format_map(error.get("ctx", {}))
    return f"The {_NOUNS.get(place, place or 'request')} {fault}."
