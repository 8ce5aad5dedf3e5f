"""These tests start slow servers, so `.ci/run` leaves them out and `make test-services` runs them."""

from tests.executors.conftest import cluster  # noqa: F401
