from contextlib import closing

import pytest
from support.dependencies import MariaDb, MongoDb, Postgres


@pytest.fixture(scope="session")
def postgres():
    with closing(Postgres()) as server:
        yield server


@pytest.fixture(scope="session")
def mariadb():
    with closing(MariaDb()) as server:
        yield server


@pytest.fixture(scope="session")
def mongodb():
    with closing(MongoDb()) as server:
        yield server
