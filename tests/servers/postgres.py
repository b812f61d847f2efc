"""The PostgreSQL stores, with the face of those in tests/backends.py."""

import asyncio
import threading
import uuid

from langchain_postgres import PGEngine, PGVector, PGVectorStore
from langchain_postgres.v2.engine import Column
from langchain_postgres.v2.indexes import DistanceStrategy
from llama_index.core import VectorStoreIndex
from llama_index.vector_stores.postgres import PGVectorStore as LlamaStore
from sqlalchemy import NullPool, create_engine, text
from sqlalchemy.ext.asyncio import create_async_engine

from ..backends import SIZE, LangChain, LangChainEmbeddings, LlamaEmbedding, LlamaIndex, document

POSTGRES = [f"postgres/{kind}" for kind in ("collection", "collection-async", "table", "llama")]

# As in a web server, async engines belong to a loop that is not the caller's.
LOOP = asyncio.new_event_loop()
threading.Thread(target=LOOP.run_forever, daemon=True).start()


def wait(coroutine):
    return asyncio.run_coroutine_threadsafe(coroutine, LOOP).result()


class Server:
    """A schema for one test."""

    def __init__(self, url):
        self.schema = f"s{uuid.uuid4().hex}"
        self.url, self.path = url, f"{self.schema},public"
        self.engine = self.sync_engine("psycopg")
        self.async_engines = []
        self.sql(
            f"CREATE EXTENSION IF NOT EXISTS vector SCHEMA public; CREATE SCHEMA {self.schema}"
        )

    def sync_engine(self, driver):
        url = self.url.set(drivername=f"postgresql+{driver}")
        return create_engine(url, connect_args={"options": f"-csearch_path={self.path}"})

    def async_engine(self, driver, **options):
        arguments = {"options": f"-csearch_path={self.path}"}
        if driver == "asyncpg":
            arguments = {"server_settings": {"search_path": self.path}}
        url = self.url.set(drivername=f"postgresql+{driver}")
        self.async_engines.append(create_async_engine(url, connect_args=arguments, **options))
        return self.async_engines[-1]

    def sql(self, statement, **values):
        with self.engine.begin() as connection:
            result = connection.execute(text(statement), values)
            return result.all() if result.returns_rows else None

    def backend(self, kind, passages=(), name=None, **options):
        family = {"collection": Collection, "table": Table, "llama": Llama}[kind.split("-")[0]]
        store = family(self, kind, name or f"kb{uuid.uuid4().hex[:8]}", **options)
        if passages:
            store.add(list(passages))
        return store

    def close(self):
        self.engine.dispose()
        for engine in self.async_engines:
            wait(engine.dispose())


class Collection(LangChain):
    table = "langchain_pg_embedding"

    def __init__(self, server, kind, name, cls=PGVector, **options):
        self.embedding = LangChainEmbeddings()
        engine = server.async_engine("psycopg") if "async" in kind else server.engine
        strategy = next((each for each in ("l2", "inner") if each in kind), "cosine")
        self.store = cls(
            self.embedding,
            connection=engine,
            collection_name=name,
            embedding_length=SIZE,
            distance_strategy=strategy,
            **options,
        )

    def add(self, passages):
        if not self.store.async_mode:
            super().add(passages)
        else:
            wait(self.store.aadd_documents(list(map(document, passages))))

    def delete(self, ids):
        wait(self.store.adelete(ids)) if self.store.async_mode else self.store.delete(ids)


class Table(LangChain):
    def __init__(self, server, kind, name, columns=(), table=None, **options):
        self.embedding, self.table = LangChainEmbeddings(), name
        pool = server.async_engine("psycopg" if "psycopg" in kind else "asyncpg")
        engine = PGEngine.from_engine(pool, LOOP)
        columns = [Column(*each) for each in columns]
        engine.init_vectorstore_table(
            name, SIZE, schema_name=server.schema, metadata_columns=columns, **table or {}
        )
        strategy = "EUCLIDEAN" if "l2" in kind else "INNER_PRODUCT" if "inner" in kind else None
        self.store = PGVectorStore.create_sync(
            engine,
            self.embedding,
            name,
            schema_name=server.schema,
            metadata_columns=[each.name for each in columns],
            distance_strategy=DistanceStrategy[strategy or "COSINE_DISTANCE"],
            **options,
        )


class Llama(LlamaIndex):
    def __init__(self, server, kind, name, **options):
        self.embedding, self.table = LlamaEmbedding(), f"data_{name}"
        self.store = LlamaStore(
            table_name=name,
            schema_name=server.schema,
            embed_dim=SIZE,
            use_jsonb="jsonb" in kind,
            engine=server.engine if "jsonb" in kind else server.sync_engine("psycopg2"),
            async_engine=server.async_engine("asyncpg", poolclass=NullPool),
            **options,
        )
        self.index = VectorStoreIndex.from_vector_store(self.store, self.embedding)
