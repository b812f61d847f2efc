"""A login that PostgreSQL refuses raises, with every driver. A lost connection falls back."""

import asyncio

import pytest
from sqlalchemy import NullPool, create_engine, event, text
from sqlalchemy.exc import OperationalError
from sqlalchemy.ext.asyncio import create_async_engine

from ..backends import backend, filler


def test_a_changed_password_raises(server):
    retriever = server.backend("collection", filler(3)).hybrid(allow_unconfirmed=True)
    assert retriever.search("note").status.vector == "answered"

    @event.listens_for(server.engine, "do_connect")
    def use_old_password(dialect, record, arguments, options):
        options["password"] = "outdated"

    server.engine.dispose()
    with pytest.raises(OperationalError, match="password authentication failed"):
        retriever.search("note")


def execute(url, statement):
    async def aexecute():
        async with create_async_engine(url, poolclass=NullPool).connect() as connection:
            await connection.execute(text(statement))

    if url.drivername.endswith("asyncpg"):
        asyncio.run(aexecute())
    else:
        with create_engine(url, poolclass=NullPool).connect() as connection:
            connection.execute(text(statement))


@pytest.mark.parametrize("driver", ["psycopg", "psycopg2", "asyncpg"])
def test_each_drivers_errors(database, driver, monkeypatch):
    """They reach the retriever through its embedding call, so that one store serves every driver."""
    url, store = (
        database.set(drivername=f"postgresql+{driver}"),
        backend("langchain/memory", filler(3)),
    )

    def search(url, statement="SELECT 1"):
        monkeypatch.setattr(store.embedding.calls, "query", lambda _: execute(url, statement))
        return store.hybrid(vector_timeout=60).search("note")

    for wrong in ({"password": "outdated"}, {"password": ""}, {"database": "no_such_database"}):
        with pytest.raises(Exception, match=r"password|does not exist"):
            search(url.set(**wrong))
    with pytest.raises(Exception, match="does not exist"):
        search(url, "SELECT * FROM no_such_table")
    for function in ("pg_terminate_backend", "pg_cancel_backend"):
        statement = f"SELECT {function}(pg_backend_pid()), pg_sleep(5)"
        assert search(url, statement).status.vector == "error"
