"""The rules for where a sandbox may connect. These tests open no connection."""

from contextlib import suppress
from ipaddress import IPv6Address, ip_address

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cruxd.contract import allowances
from cruxd.system.sandbox import destinations
from cruxd.system.sandbox.destinations import admits, parse


@pytest.mark.parametrize(
    ("rule", "wanted", "reach"),
    [
        ("example.org", "Example.org.:443", "private"),
        ("example.org", "files.example.org:443", None),
        ("example.org:443", "example.org:22", None),
        ("*.example.net", "registry.example.net:443", "public"),
        ("*.example.net", "evilexample.net:443", None),
        ("*.example.net", "example.net.example.com:443", None),
        ("*", "example.com:8443", "public"),
        ("*", "localhost:5432", "public"),
        ("localhost:5432", "127.0.0.1:5432", "any"),
        ("localhost:5432", "[0:0::1]:5432", "any"),
        ("localhost:5432", "localhost:5433", None),
        ("10.0.0.5", "10.0.0.5:80", "any"),
    ],
)
def test_a_rule_allows_only_its_own_names(rule, wanted, reach):
    assert destinations.reach([parse(rule)], parse(wanted)) == reach


@pytest.mark.parametrize(
    ("address", "public", "private"),
    [
        *((a, True, True) for a in ("93.184.216.34", "2606:4700::1", "64:ff9b::5db8:d822")),
        *((a, False, True) for a in ("10.1.2.3", "192.168.1.1", "100.64.0.1", "fd12::1")),
        *((a, False, False) for a in ("127.0.0.1", "127.9.9.9", "0.0.0.0", "::", "::1")),
        *((a, False, False) for a in ("169.254.169.254", "fe80::1", "fd00:ec2::254", "224.0.0.1")),
        *((a, False, False) for a in ("168.63.129.16", "::127.0.0.1", "255.255.255.255")),
    ],
)
def test_a_name_may_lead_only_to_the_addresses_of_its_reach(address, public, private):
    address = ip_address(address)
    assert (admits("public", address), admits("private", address)) == (public, private)


@given(st.ip_addresses(v=4), st.sampled_from(["public", "private"]))
def test_an_address_gains_nothing_by_being_written_in_ipv6(address, reach):
    forms = (0xFFFF << 32 | int(address), 0x64FF9B << 96 | int(address))
    for form in (*forms, 0x2002 << 112 | int(address) << 80):
        assert admits(reach, IPv6Address(form)) == admits(reach, address)


@given(st.text("ab1.-*:[]/ @\n", max_size=12))
def test_a_rule_is_refused_or_is_stable_and_plain(text):
    with suppress(ValueError):
        rule = destinations.rule(text)
        assert destinations.rule(rule) == rule and not {*"/ @\n"} & {*rule}


@pytest.mark.parametrize(
    "text", ["https://example.org", "localhost", "a*.org", "a:0", "a:70000", ""]
)
def test_what_is_no_rule_is_refused(text):
    with pytest.raises(ValueError, match="localhost:5432"):
        destinations.rule(text)


def test_an_upstream_proxy_is_not_asked_for_internal_names_on_a_wildcards_behalf():
    names = ("example.org", "intranet", "db.internal", "2130706433", "127.1")
    assert [name for name in names if destinations.admits_unresolved("public", name)] == [
        "example.org"
    ]


def test_a_worker_cannot_word_a_denial_so_that_allow_grants_more():
    denied = ["WebSearch", "Bash(make)", "Bash(*)", "Bash(x),mcp__mail,Bash(y)", "Bash(long…)"]
    assert allowances.tools_for(denied) == ("WebSearch", "Bash(make)")
    blocked = ["example.org", "169.254.169.254", "*", "*.org", "localhost:5432", "localhost"]
    assert allowances.hosts_for(blocked) == ("example.org", "localhost:5432")
