"""Write to a store that cannot be trusted to replace a passage in one step.

Given an id that it holds, such a store may replace the passage, keep both versions, keep the old
one or raise. Deleting first suits them all, but loses the passage if the add then fails. So the
new version is first added under a spare id, which is deleted once the real id holds it too.
"""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from uuid import NAMESPACE_OID, uuid4, uuid5

from ..passage import Passage, describes
from .fetch import is_outage
from .mirror import confirm
from .protocol import PassageStore

NEAREST = 20
"""How many hits are searched for a passage that a store cannot be asked for by id."""

Add = Callable[[Mapping[str, str]], Sequence[str] | None]
"""A call that stores each key's passage under its value, and returns the ids really used."""


class StagedStore(PassageStore):
    """A store that offers only a plain add, and perhaps a delete.

    A subclass supplies `can_delete`, `delete` and `nearest`, and its `write` calls `write_staged`.
    """

    def __init__(self) -> None:
        self.assigns_ids = False
        """Whether the store was seen to put passages under ids of its own."""
        self._unfinished: set[str] = set()
        """Ids whose replacement began and did not end."""
        self._spared: set[str] = set()
        """Those of them whose spare copy is known to be stored."""
        self._sent: set[str] = set()
        """Ids that an add may have stored, for a store that cannot be asked."""

    def can_delete(self) -> bool:
        """Whether the store has a delete that works."""
        raise NotImplementedError

    def delete(self, ids: list[str]) -> None:
        """Call the store's own delete."""
        raise NotImplementedError

    def nearest(self, passage: Passage) -> Iterable[Passage]:
        """The store's best `NEAREST` hits for this passage's text."""
        raise NotImplementedError

    def check_ids(self) -> None:
        """Raise if the store puts passages under ids of its own."""
        if self.assigns_ids:
            raise TypeError(
                f"{self.name} assigns ids of its own, so what is written to it could not be "
                "replaced or removed. Nothing was changed. Use a collection that takes the "
                "caller's ids, or change the store directly and attach again."
            )

    def check_removal(self) -> None:
        self.check_ids()
        if not self.can_delete():
            raise TypeError(
                f"{self.name} cannot delete, so nothing can be replaced or removed. "
                "Rebuild the store."
            )

    def implements_delete(self) -> bool:
        """Whether deleting an unused id gets past NotImplementedError, which many stores raise."""
        return not isinstance(self._error_for_unused_id(), NotImplementedError)

    def _error_for_unused_id(self) -> Exception | None:
        """What the store raises when told to delete an id that it does not hold, if anything."""
        try:
            self.delete([str(uuid4())])
        except Exception as error:
            return error
        return None

    def is_unchanged(self, given: Passage, stored: Passage) -> bool:
        return given.id not in self._unfinished and super().is_unchanged(given, stored)

    def write_staged(self, passages: list[Passage], old: Collection[str], add: Add) -> None:
        """Add the passages, replacing those in `old`. A failure leaves a version of each stored."""
        ids = [passage.id for passage in passages]
        if self.replaces_by_id:
            add({id: id for id in ids})
            return
        # An add that failed, or whose passages never reached the index, may have stored them.
        unsure = {id for id in self._sent.intersection(ids) if id not in old}
        if unsure and not self.can_delete():
            ids = [
                passage.id
                for passage in passages
                if passage.id not in unsure
                or not any(describes(passage, hit) for hit in self.nearest(passage))
            ]
            unsure.clear()
        if new := [id for id in ids if id not in old and id not in unsure]:
            if not self.can_look_up:
                self._sent.update(new)
            self._add({id: id for id in new}, add, old)
        if replaced := [id for id in ids if id in old or id in unsure]:
            self._replace(replaced, add, old)
        self.remove_spares(ids)

    def _replace(self, ids: list[str], add: Add, old: Collection[str]) -> None:
        """Add spare copies, delete the old versions, and add the new ones under the real ids."""
        is_held = self._unfinished.isdisjoint(ids) and all(id in old for id in ids)
        self._unfinished.update(ids)
        try:
            spared = self.with_spares(ids)
            if lacking := [id for id in ids if id not in spared]:
                self._add({id: _spare_id(id) for id in lacking}, add, old)
                self._spared.update(lacking)
            (self.delete if is_held else self._discard)(ids)
            try:
                self._add({id: id for id in ids}, add, old)
            except Exception:
                # One more try, as a brief failure should not leave them under the spare ids.
                self._discard(ids)
                self._add({id: id for id in ids}, add, old)
        except Exception as error:
            if self.assigns_ids:
                raise
            raise RuntimeError(
                f"{type(error).__name__}: {error}. No passage is lost, but up to {len(ids)} may "
                "be stored under spare ids until the call is repeated"
            ) from error

    def _add(self, ids: Mapping[str, str], add: Add, old: Collection[str]) -> None:
        """Add passages, and raise unless the store holds them under the ids that were asked for."""
        wanted = list(ids.values())
        used = add(ids) or []
        if set(map(str, used)) == set(wanted):
            return
        if (
            confirm(self.reader, wanted, None).keys() >= set(wanted)
            if self.can_look_up
            else not used
        ):
            return
        strays = [id for id in used if str(id) not in old and str(id) not in wanted]
        if not strays:
            raise RuntimeError(f"{self.name} did not store every passage under the id given")
        self.assigns_ids = True
        outcome = "they could not be removed again"
        with suppress(Exception):
            self.delete(strays)
            outcome = "they were removed again"
        raise RuntimeError(
            f"{self.name} stored {len(strays)} passages under ids of its own, such as "
            f"{strays[0]!r}; {outcome}, and further writes will be refused"
        )

    def remove(self, ids: list[str]) -> None:
        if self.replaces_by_id:
            self.delete(ids)
            return
        if self._unfinished.isdisjoint(ids):
            self.delete(ids)
        else:
            self._discard(ids)
        self.remove_spares(ids)
        self._sent.difference_update(ids)
        # An earlier process may have left spare copies, and this store cannot be asked.
        if not self.can_look_up and self._error_for_unused_id() is None:
            self.delete(list(map(_spare_id, ids)))

    def remove_spares(self, ids: list[str]) -> None:
        if spared := self.with_spares(ids):
            self.delete(list(map(_spare_id, spared)))
        # An add that failed may have stored some of its spare copies.
        if not self.can_look_up and (unsure := self._unfinished.intersection(ids) - spared):
            self._discard(list(map(_spare_id, unsure)))
        self._spared.difference_update(ids)
        self._unfinished.difference_update(ids)

    def with_spares(self, ids: list[str]) -> set[str]:
        if not self.can_look_up:
            return self._spared.intersection(ids)
        real_ids = {_spare_id(id): id for id in ids}
        return {real_ids[id] for id in confirm(self.reader, list(real_ids), None) if id in real_ids}

    def _discard(self, ids: list[str]) -> None:
        """Delete ids that may be absent, which some stores refuse to do."""
        if self.can_look_up:
            if held := list(confirm(self.reader, ids, None)):
                self.delete(held)
            return
        try:
            self.delete(ids)
        except Exception as error:
            if is_outage(error) or self._error_for_unused_id() is None:
                raise
            for id in ids if len(ids) > 1 else ():
                self._discard([id])


class NamingStore(PassageStore):
    """A store that may choose its passages' ids, and that says which it chose."""

    nameless: Collection[str] = ()
    """The stand-in ids of the passages being written that came without one."""
    assigned: Mapping[str, str] = {}
    """The ids that the last write used in place of those that it was given."""

    def names_passages(self) -> bool:
        """Whether the store chooses the ids."""
        raise NotImplementedError

    def as_stored(self, passage: Passage) -> Passage:
        """The passage as the store would give it back, so that its copy can be recognised."""
        return passage

    def with_texts(self, texts: list[str]) -> Iterable[Passage]:
        """The stored passages that have one of these texts."""
        raise NotImplementedError


def _spare_id(id: str) -> str:
    """The id of a passage's spare copy: the same on every try, and a number if the id is one."""
    spare = uuid5(NAMESPACE_OID, f"spare copy of {id!a}")
    return str(spare.int >> 65) if id.isdigit() else str(spare)
