import pytest

from tests.executors.engines import Cluster


@pytest.fixture
def cluster(tmp_path, postgres_server):
    with Cluster(tmp_path, postgres_server.new_database()) as cluster:
        yield cluster
