"""Open a file, and square the caller's settings with those that it remembers."""

import os
from collections.abc import Mapping
from typing import Any

from ...errors import IndexFileError
from ..settings import Settings
from .file import FileStorage


def open_file(
    path: str | os.PathLike[str], options: Mapping[str, Any], reindex: bool, read_only: bool
) -> FileStorage:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path) or path == ":memory:":
        raise ValueError(f"{path!r} is not a file's path. For an index in memory, give no path.")
    storage = FileStorage.open(path, Settings().updated(options).for_new_terms(), read_only)
    try:
        _apply(storage, options, reindex)
    except BaseException:
        storage.close()
        raise
    return storage


def _apply(storage: FileStorage, options: Mapping[str, Any], reindex: bool) -> None:
    with storage.reading(as_stored=True, lenient=reindex) as snapshot:
        wanted, is_outdated = _wanted(snapshot.settings, options, reindex), snapshot.is_outdated
    if storage.read_only:
        if wanted:
            raise IndexFileError(
                f"{storage.path} is read-only, and needs new settings or terms. To search it with "
                "other settings, open it without them and call with_options."
            )
        storage.load()
        return
    if is_outdated and not reindex:
        storage.refresh()
    if not (wanted or (is_outdated and reindex)):
        return
    with storage.writing(as_stored=True, lenient=reindex) as editor:
        # Again under the lock: of workers that start together, only the first has work to do.
        stored = editor.snapshot.settings
        wanted = _wanted(stored, options, reindex)
        if (wanted and wanted.conflict(stored)) or editor.snapshot.is_outdated:
            editor.reindex(wanted or stored)
        elif wanted:
            editor.configure(wanted)


def _wanted(stored: Settings, options: Mapping[str, Any], reindex: bool) -> Settings | None:
    """The settings that the options ask for, or None if the file has them already."""
    wanted = stored.updated(options, keep_vocabulary=True)
    if not reindex:
        wanted.require_terms_of(stored)
    return None if wanted.same_as(stored) else wanted
