import pytest

from tests.support.databases import CLUSTER, fresh_database
from tests.support.office import opened

collect_ignore_glob = [] if CLUSTER else ["test_*.py"]  # `make test-postgres` runs them


@pytest.fixture
def url(tmp_path):
    """The database of `office` and `second`."""
    return fresh_database(tmp_path)


@pytest.fixture
async def second(office, url):
    """Another server on the office's database, and on its clock."""
    async with opened(url, "second") as second:
        second.db.clock = office.db.clock
        yield second
