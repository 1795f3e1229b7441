import pytest

from tests.support.homes import restore


@pytest.fixture
def recorded(home):
    restore(home, "codex")
    return home / ".codex"
