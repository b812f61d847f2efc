import os
import uuid

import pytest
from sqlalchemy import create_engine, make_url, text

from .. import backends
from .postgres import Server

VARIABLE = "BM25_HYBRID_POSTGRES"
NO_SERVER = f"{VARIABLE} is not set. To get a server: export {VARIABLE}=$(.ci/postgres start)"


@pytest.fixture(scope="session")
def database():
    """One of our own, so that nothing else on the server is touched."""
    if not os.environ.get(VARIABLE):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(NO_SERVER)
    url = make_url(os.environ[VARIABLE]).set(drivername="postgresql+psycopg")
    name = f"bm25_hybrid_{uuid.uuid4().hex}"
    admin = create_engine(url, isolation_level="AUTOCOMMIT")
    with admin.connect() as connection:
        connection.execute(text(f"CREATE DATABASE {name}"))
        yield url.set(database=name)
        connection.execute(text(f"DROP DATABASE {name} WITH (FORCE)"))
    admin.dispose()


@pytest.fixture(autouse=True)
def server(database, monkeypatch):
    """Makes `backend("postgres/...")` work, and with it the tests that every store must pass."""
    server = Server(database)
    monkeypatch.setitem(backends.FRAMEWORKS, "postgres", server.backend)
    yield server
    server.close()
