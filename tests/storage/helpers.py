import random
import sqlite3
from contextlib import closing

from benchmarks.durability import finish, start
from bm25_hybrid import Index, Passage

WORDS = "华东区 退货率 上升 发票 报销 第二十三条 人工智能 的 running refunds invoice the ERR409 getUserById".split()  # noqa: SIM905
QUERIES = ["华东区的退货率", "running refund", "第23条 发票", "what is ERR409", "user 智能"]


def corpus(size, seed=0, prefix="p"):
    rng = random.Random(seed)
    return [
        Passage(
            f"{prefix}{number}",
            " ".join(rng.choices(WORDS, k=rng.randint(3, 30))),
            {"group": number % 3, "title": rng.choice(WORDS)},
        )
        for number in range(size)
    ]


def make(path, passages, **options):
    with Index(path, **options) as index:
        index.upsert(passages)


def answers(index, k=10):
    return [
        [(hit.passage, hit.score) for hit in index.search(query, k, filter=filter)]
        for query in QUERIES
        for filter in (None, {"group": {"$ne": 1}})
    ]


def ids(hits):
    return [hit.id for hit in hits]


def in_child(function):
    finish(start(function))


def run_sql(path, sql):
    with closing(sqlite3.connect(path)) as db:
        db.executescript(sql)
