from bm25_hybrid import Index, Passage


def index_of(texts, **options):
    index = Index(**options)
    index.upsert(Passage(str(at), text) for at, text in enumerate(texts))
    return index


def found(texts, query, **options):
    """The positions of the hits, best first."""
    return [int(hit.id) for hit in index_of(texts, **options).search(query, k=len(texts))]


def scores(index, query, **options):
    return {hit.id: hit.score for hit in index.search(query, k=10_000, **options)}
