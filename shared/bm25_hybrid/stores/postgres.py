"""Run work on a store's own SQLAlchemy engine, from sync or async code."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import Any, TypeVar

from sqlalchemy import Connection, Engine
from sqlalchemy.ext.asyncio import AsyncEngine

T = TypeVar("T")
Job = Callable[[AsyncEngine], Coroutine[Any, Any, T]]


class Database:
    def __init__(
        self, engine: Engine | AsyncEngine, loop: asyncio.AbstractEventLoop | None = None
    ) -> None:
        """`loop` is the one that an async engine's connections belong to, if that is known."""
        self.engine = engine
        self._loop = loop

    def describe(self, what: str) -> str:
        # Without the host, which changes when a server moves.
        return f"PostgreSQL {what} in database {self.engine.url.database!r}"

    def run(self, work: Callable[[Connection], T]) -> T:
        """In one transaction."""
        if isinstance(self.engine, AsyncEngine):
            return self.wait(lambda engine: _transact(engine, work))
        with self.engine.begin() as connection:
            return work(connection)

    async def arun(self, work: Callable[[Connection], T]) -> T:
        assert isinstance(self.engine, AsyncEngine)
        job = _transact(self.engine, work)
        if self._loop is None:
            return await job
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(job, self._loop))

    def wait(self, job: Job[T]) -> T:
        """Block for async work, even on the thread of a running loop."""
        assert isinstance(self.engine, AsyncEngine)
        running = _running_loop()
        if self._loop and self._loop is not running and self._loop.is_running():
            return asyncio.run_coroutine_threadsafe(job(self.engine), self._loop).result()
        apart = _apart(self.engine, job)
        if running is None:
            return asyncio.run(apart)
        with ThreadPoolExecutor(1) as thread:
            context = copy_context()
            return thread.submit(lambda: context.run(asyncio.run, apart)).result()


async def _transact(engine: AsyncEngine, work: Callable[[Connection], T]) -> T:
    async with engine.begin() as connection:
        return await connection.run_sync(work)


async def _apart(engine: AsyncEngine, job: Job[T]) -> T:
    """With a pool of its own: a connection works only on the loop that opened it."""
    own = engine.sync_engine
    twin = Engine(
        own.pool.recreate(),
        own.dialect,
        own.url,
        execution_options=own.get_execution_options(),
        hide_parameters=own.hide_parameters,
    )
    # The user's listeners may set a role or a tenant for row-level security.
    twin.dispatch = twin.dispatch._join(own.dispatch)
    twin._has_events = own._has_events
    private = AsyncEngine(twin)
    try:
        return await job(private)
    finally:
        await private.dispose()


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
