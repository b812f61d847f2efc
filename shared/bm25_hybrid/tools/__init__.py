"""Read-only tools for agents, and the checker of their citations. docs/agents.md describes them."""

from .citations import Citation, Citations
from .run import Run
from .toolkit import Tools

__all__ = ["Citation", "Citations", "Run", "Tools"]
