"""A small corpus on which the two sides disagree, and a vector side that can be told how good to be."""

import random

from langchain_core.embeddings import Embeddings

from langchain_bm25_hybrid import HybridRetriever

from ..backends import passage, vector

WORDS = ["apple", "river", "stone", "cloud", "tiger", "piano", "lemon", "garden", "退货", "发票"]


def corpus(count=40):
    pick = random.Random(0)
    return [
        passage(
            n,
            " ".join([*pick.choices(WORDS, k=pick.randint(2, 9)), f"E{n:03}"]),
            title=pick.choice(WORDS),
            tenant="ab"[n % 2],
        )
        for n in range(count)
    ]


def questions(passages, count=12):
    """With graded labels, an identifier in every third, and one that shares no word."""
    pick = random.Random(1)
    labelled = {
        " ".join(each.text.split()[-2:] if n % 3 == 0 else each.text.split()[:-1][:4]) + "?" * n: {
            pick.choice(passages).id: 1,
            each.id: 2,
        }
        for n, each in enumerate(passages[: count - 1])
    }
    return labelled | {"zebra": {passages[-1].id: 1}}


class Aimed(Embeddings):
    """A question lands on the passage that `targets` gives it."""

    def __init__(self, targets):
        self.targets = targets

    def embed_documents(self, texts):
        return list(map(vector, texts))

    def embed_query(self, text):
        return vector(self.targets.get(text, text))


def lopsided(good, count=20, targets=(), **options):
    """Questions whose words point to one passage and whose vector to another."""
    texts = [f"fault E{n:03}" for n in range(count)]
    asked = [f"E{n:03}" for n in range(count)]
    shift = 1 if good == "vectors" else 0
    embedding = Aimed({text: texts[(n + 1) % count] for n, text in enumerate(asked)})
    embedding.targets.update(targets)
    ids = list(map(str, range(count)))
    retriever = HybridRetriever.from_texts(texts, embedding, ids=ids, **options)
    return retriever, {text: str((n + shift) % count) for n, text in enumerate(asked)}
