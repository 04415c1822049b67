import os
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import settings as hypothesis_settings

from tests.apache_kafka import why_not
from tests.harness import consuming, own_broker, shared_servers

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_logs():
    """The folder that holds ml-100k/, ml-1m/, movietweetings/, deskdrop/, taobao/ and amazon-office/."""
    folder = os.environ.get("STREAM_REC_LOGS")
    if not folder:
        pytest.skip("set STREAM_REC_LOGS to the folder of real logs")
    return Path(folder)


@pytest.fixture(scope="session")
def servers(tmp_path_factory):
    """Kafka and Redis: see `shared_servers`."""
    with shared_servers(tmp_path_factory.mktemp("redis")) as running:
        yield running


@pytest.fixture(scope="session")
def needs_apache_kafka():
    if reason := why_not():
        pytest.skip(reason)


@pytest.fixture(scope="session")
def kafka(needs_apache_kafka, servers):
    """The Apache Kafka behind `servers` and `settings`. Other tests share it, so leave it running."""
    return servers.cluster


@pytest.fixture
def own_kafka(needs_apache_kafka, servers, tmp_path_factory):
    """Starts a cluster that the test may break, from `ApacheKafka`'s options. Returns it with the shared Redis."""
    with ExitStack() as running:

        def start(**options):
            return running.enter_context(own_broker(tmp_path_factory.mktemp("kafka"), servers.redis, **options))

        yield start


@pytest.fixture
def settings(servers):
    """Settings for a model of its own: a new key prefix, topic and group."""
    return servers.new_model()


@pytest.fixture
def stack(settings):
    """The same, with a consumer running in a thread."""
    with consuming(settings):
        yield settings


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI provides every log and program, so a skip there would hide a test that never runs."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
    return report
