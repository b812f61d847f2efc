"""The part of an index that saves and restores its keyword side."""

import re
from abc import ABC, abstractmethod
from typing import Protocol, Self

from ..segments.settings import Settings
from ..segments.storage import PREVIOUS

_NAME = re.compile(r"\w[\w.-]{0,59}")  # At four bytes each, it still fits in a file's name.


class Versioned(Protocol):
    read_only: bool

    def versions(self) -> list[str]: ...
    def backup(self, name: str) -> None: ...
    def version(self, name: str) -> "Versioned": ...
    def switch(self, name: str) -> None: ...
    def delete_version(self, name: str) -> None: ...


class Versions(ABC):
    _storage: Versioned

    @property
    @abstractmethod
    def settings(self) -> Settings: ...

    @abstractmethod
    def _over(self, storage: Versioned) -> Self: ...

    @property
    def version(self) -> str | None:
        """The name of the version that this is, or was last switched to."""
        return self.settings.version

    def versions(self) -> list[str]:
        return self._storage.versions()

    def backup(self, name: str, *, overwrite: bool = False) -> None:
        """Save the passages, settings and statistics under a name, while the index is in use."""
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
        self._storage.delete_version(self._existing(name))

    def _existing(self, name: str) -> str:
        if name not in (names := self.versions()):
            raise ValueError(
                f"There is no version {name!r}. Saved versions: {', '.join(names) or 'none'}."
            )
        return name
