"""The indexes behind one name: the live one, its settings, and its versions.

kb                  an alias of the live index
kb.<random>         an index
kb.<hash>-<turn>    an index that was filled to replace the one whose name has that hash
kb.<suffix>.write   its alias for writers: a write to a deleted index would create it again
kb.version.<name>   an alias of a read-only index
"""

import copy
import os
import re
from base64 import b64decode
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic, sleep

from ..errors import ClusterError, IndexFileError
from ..passage import Passage
from ..segments import codec
from ..segments.settings import Functions, Settings, analysis_stamp, from_json, to_json
from ..segments.storage import PREVIOUS, displaced_name
from .cluster import NOT_FOUND, Cluster, Indexes, Json, RefusedError
from .documents import FORMAT, definition, key_of, pack
from .filter_tokens import EVERYTHING
from .reader import passages, totals
from .writing import writing

_EXISTS = "resource_already_exists_exception"
_POLL_SECONDS = 0.25


@dataclass(frozen=True, slots=True)
class State:
    """Which index an alias points to, and what its mapping records."""

    index: str
    token: str
    """A random value that changes whenever the record is saved."""
    settings: Settings
    switched_to: str | None = None
    origin: tuple[str, int] | None = None
    """The saved index that a switch made this one from, and this one's contents just then."""

    @property
    def has_own_terms(self) -> bool:
        """Whether this process gives a text the terms that the index holds."""
        return self.settings.analysis is None

    @property
    def has_outgrown_us(self) -> bool:
        """Whether later versions than this process's made the index's terms.

        It never goes back by itself, or old and new workers would re-index it in turns.
        """
        stored, ours = self.settings.analysis, analysis_stamp(self.settings.analyzer)
        return stored is not None and _age_order(stored) > _age_order(ours)

    def require_own_terms(self) -> None:
        """Raise unless this process can add passages to the index."""
        if not self.has_own_terms:
            raise self.refusal()

    def refusal(self) -> ClusterError:
        """The error for a worker whose terms differ from the index's."""
        return ClusterError(
            f"{self.index.partition('.')[0]} was re-indexed by a worker with another release or "
            "other dependencies, whose terms differ, so this worker cannot add to it. Give it the "
            "same versions. To roll the index back instead, call reindex() here."
        )


class ClusterStorage:
    """The live index behind a name, or one of its saved versions."""

    known: State
    """The state as it was last seen."""

    def __init__(self, cluster: Cluster, name: str, layout: Json, read_only: bool) -> None:
        """`layout` is the shards and replicas of any index made from here."""
        self.cluster = cluster
        self.name = self.alias = name
        self.read_only = read_only
        self.functions = Functions()
        self._layout = layout
        self._indexes = Indexes(cluster, name)

    def open(self, settings: Settings, lenient: bool) -> None:
        """Load the index's state, after creating it with `settings` if it does not exist."""
        self.functions.learn(settings.analyzer)
        try:
            self._load(lenient)
        except RefusedError as error:
            if error.kind != NOT_FOUND or self.read_only:
                raise
            try:
                # One fixed name, so that only one of the workers that start together creates it.
                self._create(State(f"{self.name}.0", "", settings), self._layout, self.name)
            except RefusedError as error:
                if error.kind != _EXISTS:
                    raise
            self._indexes.wait_for(f"{self.name}.0")
            self._load(lenient)

    def state(self) -> State:
        """The state now, which takes one small request unless it has changed."""
        known = self.known
        found = self._indexes.mappings(self.alias, "_meta.token")
        is_same = found == {known.index: {"mappings": {"_meta": {"token": known.token}}}}
        return known if is_same else self._load()

    def require_writable(self) -> None:
        """Raise PermissionError if this storage is read-only."""
        if self.read_only:
            raise PermissionError(
                f"{self.alias} is read-only here. Write to the live index, without read_only=True."
            )

    def configure(self, state: State, settings: Settings) -> None:
        """Save new settings in an index's mapping."""
        self.require_writable()
        self._save(replace(state, settings=settings, origin=None))

    def _save(self, state: State) -> None:
        self.cluster.write("PUT", f"/{state.index}/_mapping", {"_meta": self._meta(state)})

    def refill(
        self,
        old: State,
        settings: Settings,
        ordered: Iterable[tuple[int, Passage]],
        total: int,
        keep: bool,
    ) -> None:
        """Fill a new index, which then goes live in place of `old`. `keep` saves the old one."""
        with ExitStack() as undo:
            new = self._filled(old, settings, ordered, total, undo)
            self._go_live(old, new, self._keeping(old, None) if keep else [], undo)

    def _filled(
        self,
        old: State,
        settings: Settings,
        ordered: Iterable[tuple[int, Passage]],
        total: int,
        undo: ExitStack,
    ) -> State:
        """A new index that holds these passages. Writers to `old` wait from now on."""
        self.require_writable()
        new = State("", "", settings.for_new_terms(), old.switched_to)
        new = self._take_turn(old, new)
        self._indexes.draft(undo, new.index)
        self._indexes.freeze(old.index, undo)
        before = self._contents(old)
        with writing(self.cluster, lambda: new) as writer:
            writer.fill(ordered, total)
        # The block is one flag, which another worker's backup lifts when it ends.
        self._indexes.block(old.index, True)
        if self._contents(old) != before:
            raise ClusterError(
                f"{self.name} was written to while its replacement was filled, so it stays as "
                "it is. Repeat the call while no backup is running."
            )
        return new

    def _contents(self, state: State) -> int:
        """A number that changes with every write to an index."""
        size, stamps, *_ = totals(self.cluster, state.index, state.settings)
        return size + stamps

    def _draft_prefix(self, old: State) -> str:
        return f"{self.name}.{key_of(old.index)[:12]}-"

    def _take_turn(self, old: State, draft: State) -> State:
        """Create an index to replace `old`, as soon as no other worker is filling one.

        Its name ends in the next number, so only one of the workers that start together can
        create it. A worker that has stopped writing is passed over. If it is only slow, both fill
        their own, and the first to finish goes live.
        """
        prefix, seen, since = self._draft_prefix(old), None, monotonic()
        while self._stored(self.alias)[0] == old.index:
            drafts = self._indexes.aliases(f"{prefix}*", local=False).values()
            written = drafts and self.cluster.read(
                "GET", f"/{prefix}*/_stats/indexing", filter_path="**.primaries.*.index_total"
            )
            if (progress := (set(drafts), written or None)) != seen:
                seen, since = progress, monotonic()
            if not drafts or monotonic() - since > self.cluster.write_timeout / 4:
                turn = max((int(name.removeprefix(prefix)) for name in drafts), default=0) + 1
                new = replace(draft, index=f"{prefix}{turn}")
                try:
                    self._create(new, self._indexes.layout_of(old.index) | self._layout)
                    return new
                except RefusedError as error:
                    if error.kind != _EXISTS:
                        raise
            sleep(_POLL_SECONDS)
        raise ClusterError(f"Another worker replaced {self.name} meanwhile. Repeat the call.")

    def versions(self) -> list[str]:
        """The names of the saved versions, sorted."""
        prefix = f"{self.name}.version."
        return sorted(
            _settings_in(self._stored(alias)[1])["version"]
            if "~" in alias
            else alias.removeprefix(prefix)
            for alias in self._indexes.aliases(f"{prefix}*")
        )

    def backup(self, name: str) -> None:
        """Clone the live index as a version. Writers wait while it is cloned."""
        self.require_writable()
        live, alias = self.state(), self._version_alias(name)
        with ExitStack() as undo:
            new = self._indexes.draft(undo)
            self._indexes.freeze(live.index, undo)
            self._indexes.clone(live.index, new, writable=False)
            self._indexes.block(live.index, False)
            self.configure(replace(live, index=new), replace(live.settings, version=name))
            self._indexes.commit(
                [*self._dropping(alias), {"add": {"index": new, "alias": alias}}], undo
            )

    def version(self, name: str) -> "ClusterStorage":
        """A saved version, read-only."""
        storage = copy.copy(self)
        storage.alias, storage.read_only = self._version_alias(name), True
        storage._load()
        return storage

    def switch(self, name: str) -> None:
        """Make a copy of a saved version the live index."""
        self.require_writable()
        while True:
            old = self._read(lenient=True)
            try:
                return self._switch(old, name)
            except ClusterError:
                # Another worker's switch may have been quicker. Only a toggle cannot be repeated.
                if name == PREVIOUS or self._stored(self.alias)[0] == old.index:
                    raise

    def _switch(self, old: State, name: str) -> None:
        saved = self.version(name).known
        if (origin := self._origin_of(saved)) == self._origin_of(old):
            return
        if old.has_outgrown_us:
            raise old.refusal()
        # A copy goes live, so that later writes leave the version as it was saved.
        with ExitStack() as undo:
            if saved.has_own_terms:
                new = State(self._indexes.draft(undo), "", saved.settings)
                self._indexes.block(saved.index, True)
                self._indexes.clone(saved.index, new.index, writable=True)
                self._indexes.freeze(old.index, undo)
            else:
                ordered = passages(self.cluster, saved.index, EVERYTHING.query)
                size = totals(self.cluster, saved.index, saved.settings)[0]
                new = self._filled(old, saved.settings, ordered, size, undo)
            self._save(replace(new, switched_to=name, origin=(origin, self._contents(new))))
            switched_to = old.switched_to, old.settings.version
            displaced = displaced_name(name, switched_to, self.versions())
            self._go_live(old, new, self._keeping(old, displaced), undo)

    def _origin_of(self, state: State) -> str:
        """The name of the index that this one is an unchanged copy of, or else its own."""
        if state.origin and state.origin[1] == self._contents(state):
            return state.origin[0]
        return state.index

    def delete_version(self, name: str) -> None:
        """Delete a saved version's index."""
        self.require_writable()
        self._indexes.point(self._dropping(self._version_alias(name)))

    def drop(self) -> None:
        """Delete every index under this name that we made."""
        self.require_writable()
        for index, entry in self._indexes.mappings(f"{self.name}.*", "_meta.bm25_hybrid").items():
            if entry["mappings"]["_meta"]["bm25_hybrid"]:
                self._indexes.delete(index)

    def _stored(self, alias: str) -> tuple[str, Json]:
        """The index behind an alias and its record, if it is ours and in a known format."""
        found = self._indexes.mappings(alias, "_meta")
        index = next(iter(found), "")
        meta: Json = found[index]["mappings"]["_meta"] if found else {}
        if len(found) != 1 or "bm25_hybrid" not in meta or index == alias:
            raise ClusterError(
                f"{alias} exists, but OpenSearchIndex did not make it. Use another name."
            )
        if meta["bm25_hybrid"] > FORMAT:
            raise ClusterError(f"{alias} was made by a later release. Upgrade bm25-hybrid.")
        return index, meta

    def _read(self, lenient: bool) -> State:
        index, meta = self._stored(self.alias)
        try:
            settings = from_json(_settings_in(meta), self.functions, Path(self.alias), lenient)
        except IndexFileError as error:
            raise ClusterError(str(error).replace("a file", "a cluster")) from None
        origin = meta.get("origin")
        return State(
            index, meta["token"], settings, meta.get("switched_to"), origin and tuple(origin)
        )

    def _load(self, lenient: bool = False) -> State:
        self.known = state = self._read(lenient)
        return state

    def _meta(self, state: State) -> Json:
        self.functions.learn(state.settings.analyzer)
        return {
            "bm25_hybrid": FORMAT,
            "token": os.urandom(8).hex(),
            "settings": pack(codec.encode(to_json(state.settings))),
            "switched_to": state.switched_to,
            "origin": state.origin,
        }

    def _create(self, state: State, layout: Json, *aliases: str) -> None:
        body = definition(state.settings, self._meta(state))
        body["settings"] |= layout
        body["aliases"] = {alias: {} for alias in (f"{state.index}.write", *aliases)}
        self.cluster.write("PUT", f"/{state.index}", body)

    def _keeping(self, old: State, displaced: str | None) -> list[Json]:
        """The actions that save `old` as "previous", and rename the last one or drop it."""
        previous, actions = self._version_alias(PREVIOUS), list[Json]()
        for index in self._indexes.aliases(previous, local=False).values():
            if displaced:
                actions.append({"remove": {"index": index, "alias": previous}})
                actions.append({"add": {"index": index, "alias": self._version_alias(displaced)}})
            else:
                actions.append({"remove_index": {"index": index}})
        return [*actions, {"add": {"index": old.index, "alias": previous}}]

    def _go_live(self, old: State, new: State, keeping: list[Json], undo: ExitStack) -> None:
        """Move the alias, and delete the old index unless there are actions for `keeping` it."""
        moving: list[Json] = [
            {"add": {"index": new.index, "alias": self.name}},
            # It fails if another worker has been quicker, so the alias never has two indexes.
            {"remove": {"index": old.index, "alias": self.name, "must_exist": True}},
        ]
        self._indexes.commit(moving + keeping, undo)
        self._load()
        # No other draft can go live now, as each would have to replace the old index.
        unused = set(self._indexes.aliases(f"{self._draft_prefix(old)}*").values()) - {new.index}
        for index in unused if keeping else {*unused, old.index}:
            self._indexes.delete(index)

    def _dropping(self, alias: str) -> list[Json]:
        """The actions that delete the index behind an alias."""
        return [
            {"remove_index": {"index": index}} for index in self._indexes.aliases(alias).values()
        ]

    def _version_alias(self, name: str) -> str:
        """The alias of a version. A name that an alias cannot hold is hashed."""
        is_plain = re.fullmatch(r"[a-z0-9_.-]+", name)
        return f"{self.name}.version.{name if is_plain else '~' + key_of(name)}"


def _age_order(stamp: str) -> tuple[list[int], str]:
    """A key that sorts stamps by their version numbers: ours first, and then each library's."""
    return list(map(int, re.findall(r"\d+", stamp.partition(":")[0]))), stamp


def _settings_in(meta: Json) -> Json:
    settings: Json = codec.decode(b64decode(meta["settings"]))
    return settings
