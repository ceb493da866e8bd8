import pytest

from cruxd.protocol.base import parse
from cruxd.protocol.runs.operations import Spawn
from cruxd.protocol.threads.operations import List, Show, Tail
from cruxd.system.errors import Refusal


@pytest.mark.parametrize(
    ("operation", "fields", "said"),
    [
        (Spawn, {"new": " "}, "The task is empty; say what it is about."),
        (Spawn, {"options": {"budget_usd": 0}}, "The options.budget_usd must be more than 0"),
        (Spawn, {"options": {"model": "--x"}}, "The options.model is not in a valid form."),
        (Spawn, {"resume": "maybe"}, "The resume must be true or false."),
        (Spawn, {"colour": "red"}, "This request has no field called colour."),
        (List, {"state": "asleep"}, "The state must be 'open', 'all', 'died', 'idle', "),
        (List, {"limit": "many"}, "The limit must be a whole number."),
        (Show, {}, "The thread's number (item) is missing."),
        (Show, {"item": 10**30}, "The thread's number (item) is too large."),
        (Tail, {"after": "then"}, "The after must be a whole number."),
    ],
)
def test_a_bad_field_is_named_in_a_plain_sentence(operation, fields, said):
    with pytest.raises(Refusal) as refused:
        parse(operation, fields)
    assert str(refused.value).startswith(said)
