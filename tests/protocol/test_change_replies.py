"""A fact that is sent as it is has the same fields as the reply that describes it."""

import pytest

from cruxd.protocol.changes import facts, routes


@pytest.mark.parametrize(
    ("fact", "reply", "added"),
    [
        (facts.Standing, routes.StandingReply, ()),
        (facts.Evidence, routes.EvidenceReply, ()),
        (facts.Member, routes.MemberReply, ()),
        (facts.Need, routes.DecisionReply, ()),
        (facts.Grant, routes.GrantReply, ()),
        (facts.Claim, routes.ClaimReply, ("slug", "item", "gate", "workdir")),
    ],
)
def test_a_reply_names_every_field_of_its_fact(fact, reply, added):
    assert [*fact.model_fields, *added] == list(reply.__annotations__)
