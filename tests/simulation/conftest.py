import pytest

from tests.simulation.stage import stage


@pytest.fixture(scope="module")
def db():
    with stage() as db:
        yield db
