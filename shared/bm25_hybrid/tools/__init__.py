"""Read-only tools for agents, and the checker of their citations. docs/agents.md describes them."""

from .citations import Citation, Citations
from .context import ContextValues
from .toolkit import Run, Tools

__all__ = ["Citation", "Citations", "ContextValues", "Run", "Tools"]
