"""An index in one SQLite file, shared by any number of threads and processes."""

import os
import sqlite3
import stat
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import IndexFileError
from ..keyword.settings import Settings
from ..passage import Passage
from . import schema
from .base import PREVIOUS, Editor, Storage
from .connections import WRITE, Connections, damaged, foreign, patiently
from .file_settings import Functions, from_json, to_json
from .file_state import FileEditor, FileSnapshot, read_state, write_state
from .tables import Tables, encoded

# Up to this size a file is checked whole when opened; a larger one, as its parts are read.
_SMALL_FILE_BYTES = 4 << 20
_MIXED = "mixed"


class FileStorage(Storage):
    def __init__(
        self, path: Path, functions: Functions, read_only: bool = False, is_frozen: bool = False
    ) -> None:
        self.path = path
        self.functions = functions
        self.read_only = read_only
        self._is_frozen = is_frozen
        self._connections = Connections(path, read_only, is_frozen)
        self._tables = Tables(self._connections)
        self._known: FileSnapshot | None = None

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
            storage._check()
        except BaseException:
            storage.close()
            raise
        return storage

    def __reduce__(self) -> tuple[Any, ...]:
        return FileStorage, (self.path, self.functions, self.read_only, self._is_frozen)

    def _create(self, settings: Settings) -> None:
        with self._connections.lend(create=True) as db:
            if not schema.is_blank(db):
                return
            # SQLite takes a file of one byte for an empty one.
            if self.read_only or 0 < self.path.stat().st_size < 512:
                raise foreign(self.path)
            schema.prepare(db)
        with self._connections.writing() as db:
            if schema.is_blank(db):  # Unless another process was quicker.
                schema.create(db)
                snapshot = FileSnapshot((), settings)
                snapshot.tables = self._tables
                write_state(snapshot, to_json(settings))

    def _check(self) -> None:
        with self._connections.lend("BEGIN") as db:
            schema.check(db, self.path)
        if self.path.stat().st_size <= _SMALL_FILE_BYTES:
            self.verify()

    def _state(self, lenient: bool = False) -> FileSnapshot:
        def settings(data: Any) -> Settings:
            return from_json(data, self.functions, self.path, lenient)

        snapshot = patiently(lambda: read_state(self._tables, self._known, settings))
        if not lenient:
            self._known = snapshot
        return snapshot

    @contextmanager
    def reading(self, lenient: bool = False) -> Iterator[FileSnapshot]:
        """`lenient` does without the user's own functions, for a caller that will not search."""
        with self._connections.lend("BEGIN"):
            yield self._state(lenient)

    @contextmanager
    def writing(self, lenient: bool = False) -> Iterator[Editor]:
        with self._connections.writing():
            before = self._state(lenient)
            editor = FileEditor(before)
            yield editor
            if editor.snapshot is before:
                return
            after = self._save(before, editor)
        self._known = after

    def _save(self, before: FileSnapshot, editor: FileEditor) -> FileSnapshot:
        editor.drop_unused()
        after = editor.snapshot
        if after.settings.analysis not in (None, _MIXED) and after.next_num > before.next_num:
            # Another release made the other terms. Whichever opens the file next re-indexes it.
            after = after.but(settings=replace(after.settings, analysis=_MIXED))
        if after.settings is before.settings:
            write_state(after, None)
        else:
            self.functions.learn(after.settings.analyzer)
            write_state(after, to_json(after.settings))
        return after

    def check(self, passages: list[Passage]) -> None:
        self._connections.check_writable()
        for passage in passages:
            encoded(passage)

    def close(self) -> None:
        self._connections.close()

    def verify(self) -> None:
        with self._connections.lend("BEGIN") as db:
            # From the disk, not from what SQLite or this object remembers of it.
            db.execute("PRAGMA shrink_memory")
            schema.check(db, self.path)
            if (found := self._tables.execute("PRAGMA integrity_check(1)")[0][0]) != "ok":
                raise damaged(self.path, str(found).splitlines()[-1])
            snapshot = read_state(
                self._tables, None, lambda data: from_json(data, self.functions, self.path, True)
            )
            for segment in snapshot.segments().values():
                for postings in segment.postings.values():
                    self._tables.blocks(postings.blocks)
            for part in (*snapshot.parts, *(snapshot.pinned or ())):
                nums = part.segment.items[part.live].tolist()
                read = self._tables.held if part.is_pinned else self._tables.passages
                for start in range(0, len(nums), 10_000):
                    read(nums[start : start + 10_000])

    @property
    def _folder(self) -> Path:
        return self.path.with_name(f"{self.path.name}.versions")

    def versions(self) -> list[str]:
        return sorted(each.stem for each in self._folder.glob("*.db"))

    def version(self, name: str) -> "FileStorage":
        storage = self._saved(name)
        storage._check()
        with storage.reading() as snapshot:
            if snapshot.settings.analysis is not None:
                raise IndexFileError(
                    f"The version {name!r} was indexed by another release or stemmer. "
                    f"Bring it up to date with Index({str(storage.path)!r}).close()."
                )
        return storage

    def _saved(self, name: str) -> "FileStorage":
        path = self._folder / f"{name}.db"
        return FileStorage(path, self.functions, read_only=True, is_frozen=True)

    def delete_version(self, name: str) -> None:
        self._connections.check_writable()
        (self._folder / f"{name}.db").unlink()

    def backup(self, name: str) -> None:
        self._connections.check_writable()
        with self._copy(name) as draft, closing(FileStorage(draft, self.functions)) as copy:
            copy.verify()  # A damaged copy must not replace a sound one.
            with copy.writing() as editor:
                editor.configure(replace(editor.snapshot.settings, version=name))
            # Closing hides a failure to empty the log, which does not move with the file.
            with copy._connections.lend() as db:
                db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def switch(self, name: str) -> None:
        self._connections.check_writable()
        with self._connections.tidying(), closing(self._saved(name)) as source:
            source.verify()
            # In one transaction, so that every search sees the old state or the new, and no write
            # falls between the saving of the one and its replacement by the other.
            with ExitStack() as saved, self._connections.lend(WRITE) as db:
                saved.enter_context(self._copy(PREVIOUS))
                with source.reading():
                    for table in schema.TABLES:
                        rows = source._connections.current.execute(f"SELECT * FROM {table}")
                        db.execute(f"DELETE FROM {table}")
                        self._tables.insert(table, rows, len(rows.description))
                source.close()
                if (restored := self._state()).settings.analysis is not None:
                    editor = FileEditor(restored)
                    editor.reindex(restored.settings)
                    self._save(restored, editor)

    @contextmanager
    def _copy(self, name: str) -> Iterator[Path]:
        """A draft of the last committed state, which becomes a version if the block succeeds."""
        self._folder.mkdir(exist_ok=True)
        draft = self._folder / f"{os.urandom(8).hex()}.draft"
        try:
            with self._connections.lend() as db, closing(sqlite3.connect(draft)) as target:
                draft.chmod(stat.S_IMODE(self.path.stat().st_mode))
                draft.chmod(draft.stat().st_mode | stat.S_IWUSR)
                db.backup(target)
            yield draft
            draft.replace(self._folder / f"{name}.db")
            if os.name == "posix":
                folder = os.open(self._folder, os.O_RDONLY)
                try:
                    os.fsync(folder)
                finally:
                    os.close(folder)
        finally:
            for leftover in self._folder.glob(f"{draft.name}*"):
                leftover.unlink()
