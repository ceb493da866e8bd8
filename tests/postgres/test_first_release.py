"""Runs the upgrade from the first release on PostgreSQL, which every world uses in this folder."""

from tests.host.test_first_release import test_state_from_the_first_release_opens_whole

__all__ = ["test_state_from_the_first_release_opens_whole"]
