import pytest

from cruxd.system.sandbox import bubblewrap


@pytest.fixture(autouse=True)
def bubblewrap_works():
    if trouble := bubblewrap.trouble():
        pytest.skip(trouble.partition("\n")[0])
