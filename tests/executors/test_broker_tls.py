import ssl

import pytest
from kombu.exceptions import OperationalError

from orchestrator import config
from orchestrator.errors import UserError
from orchestrator.executors.celery.app import make_app
from tests.executors.engines import LOOPBACK, listens, redis_command
from tests.support.certificates import make_certificate
from tests.support.waiting import free_port


def connection_to(url, folder):
    return make_app(config.load(folder, {"ORCH__CELERY__BROKER_URL": url})).connection_for_write()


@pytest.fixture(scope="module")
def redis(sqlite_module_home):
    """Its certificate is for the name `localhost` alone."""
    home, port = sqlite_module_home, free_port()
    certificate, key = make_certificate(home.path, "broker", "DNS:localhost")
    home.command = redis_command(LOOPBACK, "0")
    tls = ("--tls-port", port, "--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no")
    server = home.start(*tls)
    home.wait_for(lambda: listens(port))
    yield {"port": port, "certificate": certificate}
    server.kill()


@pytest.mark.parametrize(
    ("url", "refusal"),
    [
        ("rediss://localhost:{port}/0", "self-signed certificate"),
        ("rediss://127.0.0.1:{port}/0?ssl_ca_certs={certificate}", "mismatch"),
        ("rediss://localhost:{port}/0?ssl_ca_certs={certificate}", None),
        ("rediss://127.0.0.1:{port}?ssl_cert_reqs=required&ssl_ca_certs={certificate}&ssl_check_hostname=False", None),
        ("rediss://127.0.0.1:{port}/0?ssl_cert_reqs=CERT_NONE", None),
    ],
)
def test_redis_must_have_a_trusted_certificate_for_its_name(redis, tmp_path, url, refusal):
    with connection_to(url.format_map(redis), tmp_path) as connection:
        if refusal:
            with pytest.raises(OperationalError, match=refusal):
                connection.ensure_connection(max_retries=0)
        else:
            assert connection.default_channel.client.ping()


def test_each_amqp_broker_of_a_list_is_checked_by_its_own_name(tmp_path):
    connection = connection_to("amqps://me:p%40ss@one.example/v?heartbeat=9;amqps://two.example/v", tmp_path)
    assert (connection.password, connection.virtual_host, connection.hostname) == ("p@ss", "v", "one.example")
    assert connection.ssl == {"cert_reqs": ssl.CERT_REQUIRED, "server_hostname": "one.example"}
    connection.maybe_switch_next()
    assert connection.ssl == {"cert_reqs": ssl.CERT_REQUIRED, "server_hostname": "two.example"}


@pytest.mark.parametrize(
    ("url", "message"),
    [
        ("rediss://broker.example?ssl_ca_certs=/missing.pem", "ssl_ca_certs in .* is no file: /missing.pem"),
        ("rediss://broker.example?ssl_cert_reqs=yes", "must be required or none"),
        ("amqps://broker.example?ssl_cacerts=ca.pem", "Did you mean 'ssl_ca_certs'"),
        ("amqps://one.example;amqp://two.example", "with and without TLS"),
    ],
)
def test_a_url_that_cannot_be_followed_is_refused(tmp_path, url, message):
    with pytest.raises(UserError, match=message):
        connection_to(url, tmp_path)
