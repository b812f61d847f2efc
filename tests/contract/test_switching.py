"""A switch that is repeated, by a retry or by each worker, loses nothing."""

from concurrent.futures import ThreadPoolExecutor

from bm25_hybrid import Passage

from .. import internals
from ..backends import ids


def rolled_back(index):
    index.upsert([Passage("a", "old")])
    index.backup("v1")
    index.upsert([Passage("b", "the only copy")])
    index.switch("v1")
    return index


def held(index):
    """The ids in the live index and in each version."""
    indexes = {"live": index} | {name: index.open_version(name) for name in index.versions()}
    return {name: "".join(sorted(ids(passages))) for name, passages in indexes.items()}


def test_a_switch_to_the_live_state_changes_nothing(make):
    index = rolled_back(make())
    index.switch("v1")
    assert held(index) == {"live": "a", "v1": "a", "previous": "ab"}
    index.switch("previous")
    assert held(index) == {"live": "ab", "v1": "a", "previous": "a"}
    index.switch("previous")
    index.switch("v1")
    assert held(index) == {"live": "a", "v1": "a", "previous": "ab"}


def test_a_repeat_after_writes_keeps_every_state(make):
    index = rolled_back(make())
    index.upsert([Passage("c", "caught up")])
    index.switch("v1")
    assert held(index) == {"live": "a", "v1": "a", "previous": "ac", "previous-1": "ab"}
    index.configure(k1=0.9)
    index.switch("v1")
    assert (internals.k1(index), held(index)["previous-2"]) == (1.5, "ac")
    index.switch("previous-1")
    index.delete(["b"])
    index.switch("previous-1")
    assert (held(index)["live"], "previous-3" in index.versions()) == ("ab", True)


def test_a_version_saved_again_is_switched_to_again(make):
    index = rolled_back(make())
    index.upsert([Passage("c", "caught up")])
    index.backup("v1", overwrite=True)
    index.delete(["c"])
    index.switch("v1")
    assert held(index) == {"live": "ac", "v1": "ac", "previous": "a", "previous-1": "ab"}


def test_workers_that_switch_together_switch_once(cluster, client, name):
    index = rolled_back(cluster())
    index.switch("previous")
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda worker: worker.switch("v1"), [cluster() for _ in range(3)]))
    assert held(index) == {"live": "a", "v1": "a", "previous": "ab"}
    assert len(client.indices.get(index=f"{name}*")) == 3
