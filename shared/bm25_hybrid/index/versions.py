"""Named versions of an index: saving, opening and restoring them."""

import re
from abc import ABC, abstractmethod
from typing import Protocol, Self

from ..segments.settings import Settings
from ..segments.storage import PREVIOUS

_NAME = re.compile(r"\w[\w.-]{0,59}")  # At four bytes a character, it still fits in a file's name.


class VersionedStorage(Protocol):
    """A storage that keeps named copies of itself. Names are checked before they reach it."""

    read_only: bool

    def versions(self) -> list[str]:
        """The names of the saved versions."""

    def backup(self, name: str) -> None:
        """Save the present state, in place of any version of that name."""

    def version(self, name: str) -> "VersionedStorage":
        """A saved version, read-only."""

    def switch(self, name: str) -> None:
        """Make a copy of a saved version the live state."""

    def delete_version(self, name: str) -> None:
        """Delete a saved version."""


class Versions(ABC):
    """The methods with which an index saves and restores itself."""

    _storage: VersionedStorage

    @property
    @abstractmethod
    def _settings(self) -> Settings:
        """The settings in force."""

    @abstractmethod
    def _over(self, storage: VersionedStorage) -> Self:
        """An index like this one over another storage, with that storage's settings."""

    @property
    def version(self) -> str | None:
        """The name of the version that this index is, or was last switched to; else None."""
        return self._settings.version

    def versions(self) -> list[str]:
        """The names of the saved versions."""
        return self._storage.versions()

    def backup(self, name: str, *, overwrite: bool = False) -> None:
        """Save the passages, settings and statistics under a name, while the index is in use.

        Args:
            name: up to 60 letters, digits, dots and dashes. "previous" is reserved.
            overwrite: replace a version of that name, instead of raising ValueError.

        Example:
            index.backup("before-import")
            index.upsert(passages)
            index.switch("before-import")  # Roll the import back.
        """
        if not isinstance(name, str) or not _NAME.fullmatch(name) or name == PREVIOUS:
            raise ValueError(
                f"{name!r} cannot name a version. Use up to 60 letters, digits, dots and dashes, "
                f"and not {PREVIOUS!r}, which `switch` writes."
            )
        if name in self.versions() and not overwrite:
            raise ValueError(
                f"The version {name!r} exists. Choose another name, or pass overwrite=True."
            )
        self._storage.backup(name)

    def switch(self, name: str) -> None:
        """Restore a version for every worker at once. What it replaces is saved as "previous"."""
        self._storage.switch(self._existing(name))

    def open_version(self, name: str) -> Self:
        """A saved version as a read-only index, to search beside the live one."""
        return self._over(self._storage.version(self._existing(name)))

    def delete_version(self, name: str) -> None:
        """Delete a saved version. The live index stays as it is."""
        self._storage.delete_version(self._existing(name))

    def _existing(self, name: str) -> str:
        if name not in (names := self.versions()):
            raise ValueError(
                f"There is no version {name!r}. Saved versions: {', '.join(names) or 'none'}."
            )
        return name
