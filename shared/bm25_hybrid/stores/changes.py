"""What a write or a sync did."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Changes:
    added: int = 0
    changed: int = 0
    removed: int = 0
    unchanged: int = 0
    """Neither embedded nor analysed again."""
    ids: list[str] = field(default_factory=list, repr=False)
    """After an upsert, each passage's id in the order given. After a delete, the ids removed."""
    removed_ids: list[str] = field(default_factory=list, repr=False, compare=False)
    """The ids that a write removed, by `delete` or by `replace_sources`."""
