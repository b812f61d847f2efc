"""Open a file, and square the caller's settings with those that it remembers."""

import os
from collections.abc import Mapping
from typing import Any

from ..errors import IndexFileError
from ..keyword.settings import Settings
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
    with storage.reading(lenient=reindex) as snapshot:
        if _wanted(snapshot.settings, options, reindex) is None:
            return
    if storage.read_only:
        raise IndexFileError(
            f"{storage.path} is read-only, and needs new settings or terms. To search it with "
            "other settings, open it without them and call with_options. If you gave none, it was "
            "indexed by another release or stemmer: open it once where it can be written."
        )
    with storage.writing(lenient=reindex) as editor:
        # Again under the lock: of workers that start together, only the first has work to do.
        stored = editor.snapshot.settings
        if (wanted := _wanted(stored, options, reindex)) is None:
            return
        if wanted.conflict(stored) or _is_outdated(stored):
            editor.reindex(wanted)
        else:
            editor.configure(wanted)


def _wanted(stored: Settings, options: Mapping[str, Any], reindex: bool) -> Settings | None:
    """None if the file is already as it should be."""
    wanted = stored.updated(options, keep_vocabulary=True)
    if not reindex:
        wanted.require_terms_of(stored)
    return None if wanted.same_as(stored) and not _is_outdated(stored) else wanted


def _is_outdated(stored: Settings) -> bool:
    return stored.analysis is not None
