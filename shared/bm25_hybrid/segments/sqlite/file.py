"""An index in one SQLite file, shared by any number of threads and processes.

Each saved version is a whole file in a folder beside it. It is written there as a draft, and
renamed once it is durable.
"""

import os
import sqlite3
import stat
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...concurrency.locks import ProcessLock
from ...errors import IndexFileError
from ...passage import Passage
from ..settings import Functions, Settings, analysis_versions, from_json, split_view, to_json
from ..storage import PREVIOUS, Storage, displaced_name
from . import tables
from .connections import ConnectionPool, damaged, explaining_errors, foreign
from .snapshot import (
    FileEditor,
    FileSnapshot,
    Switch,
    is_current,
    last_switch,
    read_state,
    write_state,
)
from .tables import Tables, encoded

# Up to this size a file is checked whole when opened; a larger one, as its parts are read.
_SMALL_FILE_BYTES = 4 << 20
# The stamp of a file whose segments were analysed by different code.
_MIXED = "mixed"


class FileStorage(Storage):
    """The storage of an index in a file. `is_frozen` is as for `ConnectionPool`."""

    def __init__(
        self, path: Path, functions: Functions, read_only: bool = False, is_frozen: bool = False
    ) -> None:
        self.path = path
        self.functions = functions
        self.read_only = read_only
        self._is_frozen = is_frozen
        self._pool = ConnectionPool(path, read_only, is_frozen)
        self._tables = Tables(self._pool)
        self._known: FileSnapshot | None = None
        self._loading = ProcessLock()
        self._outdated_versions: dict[Path, FileStorage] = {}
        """The versions whose terms were made again in memory, which is too slow to repeat."""

    def usual_cache_bytes(self, size: int) -> int:
        # Small machines serve small files, whose short lists are also the quickest to read again.
        return int(super().usual_cache_bytes(size) * min(size / 100_000, 1))

    @classmethod
    def open(cls, path: str | os.PathLike[str], new: Settings, read_only: bool) -> "FileStorage":
        """Open a file, or create it with the settings `new`."""
        path = Path(path).expanduser().resolve()
        if read_only and not path.exists():
            raise FileNotFoundError(f"{path} does not exist, and read_only=True cannot create it.")
        if path.is_dir():
            raise IsADirectoryError(
                f"{path} is a folder. Give a file's path, such as {path / 'kb.db'}."
            )
        if not path.parent.is_dir():
            raise FileNotFoundError(f"The folder {path.parent} does not exist. Create it first.")
        is_locked = path.exists() and not (
            os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)
        )
        storage = cls(path, Functions(), read_only or is_locked, is_frozen=is_locked)
        storage.functions.learn(new.analyzer)
        try:
            storage._create(new)
            storage._check_on_open()
            storage._recover()
        except BaseException:
            storage.close()
            raise
        return storage

    def __reduce__(self) -> tuple[Any, ...]:
        return FileStorage, (self.path, self.functions, self.read_only, self._is_frozen)

    def _create(self, settings: Settings) -> None:
        """Make an empty index with these settings, if the file is missing or blank."""
        with self._pool.lend(create=True) as db:
            if not tables.is_blank(db):
                return
            # SQLite takes a file of one byte for an empty one.
            if self.read_only or 0 < self.path.stat().st_size < 512:
                raise foreign(self.path)
            tables.prepare(db)
        self.close()  # That connection began before the file had a log to claim.
        with self._pool.writing() as db:
            if tables.is_blank(db):  # Another process may have been quicker.
                tables.create(db)
                snapshot = FileSnapshot((), settings)
                snapshot.tables = self._tables
                write_state(snapshot, to_json(settings))

    def _check_on_open(self) -> None:
        with self._pool.reading() as db:
            tables.check_file(db)
        if self.path.stat().st_size <= _SMALL_FILE_BYTES:
            self.verify()

    def _read(self, known: FileSnapshot | None = None, lenient: bool = False) -> FileSnapshot:
        """The state in the open transaction, with its terms as they are stored."""
        # The format is checked each time, since another file may have been moved here.
        tables.check_format(self._pool.current)
        return read_state(
            self._tables, known, lambda data: from_json(data, self.functions, self.path, lenient)
        )

    def _state(self, as_stored: bool = False, lenient: bool = False) -> FileSnapshot:
        """The state in the open transaction, which is read again only after a write."""
        if as_stored:
            snapshot = self._read(lenient=lenient)
            if not lenient and not snapshot.is_outdated:
                self._known = snapshot
            return snapshot
        if (known := self._known) and is_current(known):
            return known
        with self._loading.own():  # Only one thread makes any terms again.
            if not (known := self._known) or not is_current(known):
                snapshot = self._read(known)
                if snapshot.is_outdated and not (known and known.is_outdated):
                    import logging  # A late import keeps a process that only searches small.

                    logging.getLogger("bm25_hybrid").warning(
                        "%s has terms from other versions than these (%s), so this process makes "
                        "its own in memory. To save that work, open that very file once with write "
                        "access and these versions.",
                        self.path,
                        analysis_versions(snapshot.settings.analyzer),
                    )
                known = self._known = snapshot.reanalysed()
            return known

    @contextmanager
    def reading(self, as_stored: bool = False, lenient: bool = False) -> Iterator[FileSnapshot]:
        """The latest state, readable until the block ends.

        A caller that will not search or edit passages can take the terms `as_stored`, whatever
        made them. Then it can also be `lenient`, and do without the user's own functions.
        """
        with self._pool.reading():
            yield self._state(as_stored, lenient)

    @contextmanager
    def writing(self, as_stored: bool = False, lenient: bool = False) -> Iterator[FileEditor]:
        """An editor that commits if the block succeeds. The options are those of `reading`."""
        with self._pool.writing():
            before = self._state(as_stored, lenient)
            editor = FileEditor(before)
            yield editor
            if editor.snapshot is before:
                return
            after = self._save(before, editor)
        self._known = None if as_stored else after

    def refresh(self) -> None:
        """Replace the terms that other code made, in the file."""
        with self._pool.writing():
            if (before := self._read()).is_outdated:  # Another worker may have been quicker.
                editor = FileEditor(before)
                editor.refresh()
                self._save(before, editor, before.origin)

    def _save(
        self, before: FileSnapshot, editor: FileEditor, origin: int | None = None
    ) -> FileSnapshot:
        """Write the manifest of the editor's state, and return that state."""
        editor.drop_unused()
        after = editor.snapshot
        if after.settings.analysis not in (None, _MIXED) and after.next_num > before.next_num:
            # Release 0.1.0 goes by this stamp, and not by each segment's.
            after = after.replace(settings=replace(after.settings, analysis=_MIXED))
        if after.settings is before.settings:
            write_state(after, None, origin)
        else:
            self.functions.learn(after.settings.analyzer)
            write_state(after, to_json(after.settings), origin)
        return after

    def check(self, passages: list[Passage]) -> None:
        self._pool.check_writable()
        for passage in passages:
            encoded(passage)

    def close(self) -> None:
        self._pool.close()

    def verify(self) -> None:
        with self._pool.reading() as db:
            # Read from the disk, and not from what SQLite or this object remembers of it.
            db.query("PRAGMA shrink_memory")
            tables.check_file(db)
            if (found := self._tables.execute("PRAGMA integrity_check(1)")[0][0]) != "ok":
                raise damaged(self.path, str(found).splitlines()[-1])
            snapshot = self._read(lenient=True)
            for segment in snapshot.segments().values():
                segment.verify()
            for part in (*snapshot.parts, *(snapshot.pinned or ())):
                nums = part.segment.items[part.live].tolist()
                read = self._tables.held if part.is_pinned else self._tables.passages
                for start in range(0, len(nums), 10_000):
                    read(nums[start : start + 10_000])

    @property
    def _folder(self) -> Path:
        return self.path.with_name(f"{self.path.name}.versions")

    def _version_path(self, name: str) -> Path:
        return self._folder / f"{name}.db"

    def _version_paths(self) -> dict[str, Path]:
        """Each version's file, counting the renames that a killed switch left undone."""
        paths = {path.stem: path for path in self._folder.glob("*.db")}
        if switch := self._unfinished_switch():
            if switch.displaced and PREVIOUS in paths:
                paths[switch.displaced] = paths[PREVIOUS]
            paths[PREVIOUS] = self._folder / switch.draft
        return paths

    def versions(self) -> list[str]:
        return sorted(self._version_paths())

    def version(self, name: str) -> "FileStorage":
        self._recover()
        storage = self._saved(name)
        storage._check_on_open()
        storage = self._outdated_versions.get(storage.path, storage)
        with storage.reading() as snapshot:
            if snapshot.is_outdated:
                self._outdated_versions[storage.path] = storage
        return storage

    def _saved(self, name: str) -> "FileStorage":
        """A saved version's storage, not yet opened or checked."""
        path = self._version_paths().get(name, self._version_path(name))
        return FileStorage(path, self.functions, read_only=True, is_frozen=True)

    def delete_version(self, name: str) -> None:
        self._pool.check_writable()
        self._recover()
        self._version_path(name).unlink()
        self._outdated_versions.pop(self._version_path(name), None)

    def backup(self, name: str) -> None:
        self._pool.check_writable()
        self._recover()
        with self._draft() as draft:
            self._copy_to(draft)
            with closing(FileStorage(draft, self.functions)) as copy:
                copy.verify()  # A damaged copy must not replace a sound one.
                with copy.writing(as_stored=True) as editor:
                    editor.configure(replace(editor.snapshot.settings, version=name))
                # Closing hides a failure to empty the log, which does not move with the file.
                with copy._pool.lend() as db, explaining_errors(draft):
                    db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            draft.replace(self._version_path(name))
            _sync_folder(self._folder)

    def switch(self, name: str) -> None:
        # It is one transaction, so that every search sees the old state or the new, and no write
        # falls between the saving of the one and its replacement by the other.
        with self._draft() as draft, self._pool.writing(then=self._finish_switch) as db:
            self._finish_switch()
            with closing(self._saved(name)) as source:
                source.verify()
                with source.reading(as_stored=True) as saved:
                    switched_to: tuple[str | None, ...] = (name,)
                    with suppress(IndexFileError):  # A switch also repairs a damaged index.
                        live = self._read(lenient=True)
                        switched_to = live.switch.to if live.switch else None, live.settings.version
                        if live.origin == saved.origin:
                            self.verify()
                            return
                    self._copy_to(draft)
                    for table in tables.TABLES:
                        db.query(f"DELETE FROM {table}")
                        with explaining_errors(source.path):
                            rows = source._pool.current.execute(f"SELECT * FROM {table}")
                        self._tables.insert(table, rows, len(rows.description))
            restored = self._read()
            restored.switch = Switch(
                name, draft.name, displaced_name(name, switched_to, self.versions())
            )
            editor = FileEditor(restored)
            if restored.is_outdated:
                editor.refresh()
            self._save(restored, editor, restored.origin)

    def _unfinished_switch(self) -> Switch | None:
        """The last switch, if it has taken effect and its draft is not yet named "previous"."""
        if drafts := [draft.name for draft in self._folder.glob("*.draft")]:
            with suppress(IndexFileError), self._pool.reading():
                switch = last_switch(self._tables)
                return switch if switch and switch.draft in drafts else None
        return None

    def _finish_switch(self) -> None:
        """Rename the files of the last switch, under the write lock. It can stop at any step."""
        if switch := self._unfinished_switch():
            previous = self._version_path(PREVIOUS)
            if switch.displaced and previous.exists():
                previous.replace(self._version_path(switch.displaced))
            (self._folder / switch.draft).replace(previous)
            _sync_folder(self._folder)

    def _recover(self) -> None:
        """Finish a switch whose process was killed."""
        if not self.read_only and self._unfinished_switch():
            with self._pool.writing():
                self._finish_switch()

    @contextmanager
    def _draft(self) -> Iterator[Path]:
        """A path for a new version. What is left there is removed, unless a switch needs it."""
        draft = self._folder / f"{os.urandom(8).hex()}.draft"
        try:
            yield draft
        finally:
            switch = self._unfinished_switch()
            if not switch or switch.draft != draft.name:
                for leftover in self._folder.glob(f"{draft.name}*"):
                    leftover.unlink()

    def _copy_to(self, draft: Path) -> None:
        """Copy the last committed state, durably."""
        self._folder.mkdir(exist_ok=True)
        with (
            self._pool.lend() as db,
            explaining_errors(self.path),
            closing(sqlite3.connect(draft)) as target,
        ):
            draft.chmod(stat.S_IMODE(self.path.stat().st_mode) | stat.S_IWUSR)
            target.execute("PRAGMA fullfsync=ON")
            db.backup(target)
        _sync_folder(self._folder)


def _sync_folder(path: Path) -> None:
    """Make the names in a folder durable. Windows cannot open a folder for that."""
    if os.name != "posix":
        return
    folder = os.open(path, os.O_RDONLY)
    try:
        os.fsync(folder)
        if sys.platform == "darwin":  # There, fsync stops at the drive's cache.
            import fcntl

            with suppress(OSError):
                fcntl.fcntl(folder, fcntl.F_FULLFSYNC)
    finally:
        os.close(folder)


def open_file(
    path: str | os.PathLike[str], options: Mapping[str, Any], reindex: bool, read_only: bool
) -> FileStorage:
    """Open or create an index file, and apply the options to the settings that it remembers."""
    if not isinstance(path, str | os.PathLike) or not os.fspath(path) or path == ":memory:":
        raise ValueError(f"{path!r} is not a file's path. For an index in memory, give no path.")
    storage = FileStorage.open(path, Settings.new(options), read_only)
    try:
        _apply_options(storage, options, reindex)
    except BaseException:
        storage.close()
        raise
    return storage


def _apply_options(storage: FileStorage, options: Mapping[str, Any], reindex: bool) -> None:
    """Store the settings that the options ask for, and make again any terms that need it."""
    if storage.read_only:
        options, _ = split_view(options)
    with storage.reading(as_stored=True, lenient=reindex) as snapshot:
        wanted, is_outdated = (
            _wanted_settings(snapshot.settings, options, reindex),
            snapshot.is_outdated,
        )
    if storage.read_only:
        if wanted:
            raise IndexFileError(
                f"{storage.path} is read-only, and needs new settings or terms. To search it with "
                "other settings, open it without them and call with_options."
            )
        with storage.reading():  # Any terms are made now, so that the first search need not wait.
            return
    if is_outdated and not reindex:
        storage.refresh()
    if not (wanted or (is_outdated and reindex)):
        return
    with storage.writing(as_stored=True, lenient=reindex) as editor:
        # Look again under the lock: of workers that start together, only the first has work to do.
        stored = editor.snapshot.settings
        wanted = _wanted_settings(stored, options, reindex)
        if (wanted and wanted.conflict(stored)) or editor.snapshot.is_outdated:
            editor.reindex(wanted or stored)
        elif wanted:
            editor.configure(wanted)


def _wanted_settings(
    stored: Settings, options: Mapping[str, Any], reindex: bool
) -> Settings | None:
    """The settings that the options ask for, or None if the file has them already."""
    wanted = stored.updated(options, keep_vocabulary=True)
    if not reindex:
        wanted.require_terms_of(stored)
    return None if wanted.same_as(stored) else wanted
