import pytest

from tests.support.homes import restore


@pytest.fixture
def root(home):
    restore(home, "workbuddy")
    return home / ".workbuddy"
