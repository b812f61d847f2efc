"""The steps by which indexes are copied, blocked and swapped, with what undoes each."""

import os
import re
from contextlib import ExitStack, suppress

from ..errors import ClusterError, ClusterUnavailableError
from .cluster import Cluster, Json, RefusedError


class Indexes:
    """The cluster's indexes and aliases that belong to one name."""

    def __init__(self, cluster: Cluster, name: str) -> None:
        self.cluster = cluster
        self.name = name

    def mappings(self, alias: str, part: str) -> Json:
        """One part of the mapping of each index behind an alias, by index."""
        # The node's own copy answers, so that searches go on while there is no cluster manager.
        return self.cluster.read(
            "GET", f"/{alias}/_mapping", local="true", filter_path=f"**.mappings.{part}"
        )

    def aliases(self, pattern: str, local: bool = True) -> dict[str, str]:
        """The index of each alias that matches. A node's `local` copy may lag."""
        found = self.cluster.read("GET", f"/{self.name}.*/_alias", local=str(local).lower())
        wanted = "|".join(re.escape(glob).replace(r"\*", ".*") for glob in pattern.split(","))
        return {
            alias: index
            for index, entry in found.items()
            for alias in entry["aliases"]
            if re.fullmatch(wanted, alias)
        }

    def layout_of(self, index: str) -> Json:
        """An index's numbers of shards and replicas."""
        settings = self.cluster.read("GET", f"/{index}/_settings")[index]["settings"]["index"]
        return {name: settings[name] for name in ("number_of_shards", "number_of_replicas")}

    def draft(self, undo: ExitStack, index: str = "") -> str:
        """The name of a new index, which `undo` deletes unless it is in use."""
        index = index or f"{self.name}.{os.urandom(6).hex()}"

        def discard() -> None:
            with suppress(ClusterError):
                # A refused request may be the repeat of one whose answer was lost.
                used = self.aliases(f"{self.name},{self.name}.version.*", local=False)
                if index not in used.values():
                    self.delete(index)

        undo.callback(discard)
        return index

    def clone(self, source: str, target: str, writable: bool) -> None:
        """Copy an index, and wait until the copy can be searched."""
        # A clone takes over the write block, and not the number of replicas.
        settings = self.layout_of(source) | {"blocks.write": not writable}
        body = {"settings": settings, "aliases": {f"{target}.write": {}}}
        self.cluster.write("POST", f"/{source}/_flush", wait_if_ongoing="true")
        self.cluster.write("PUT", f"/{source}/_clone/{target}", body)
        self.wait_for(target)

    def wait_for(self, index: str) -> None:
        """Wait until every shard of an index has an active copy."""
        layout, seconds = self.layout_of(index), f"{self.cluster.write_timeout:.0f}s"
        self.cluster.write(
            "GET",
            f"/_cluster/health/{index}",
            wait_for_status="yellow",
            wait_for_active_shards=layout["number_of_shards"],
            timeout=seconds,
        )

    def delete(self, index: str) -> None:
        """Delete an index, if it exists."""
        self.cluster.write("DELETE", f"/{index}", ignore_unavailable="true")

    def freeze(self, index: str, undo: ExitStack) -> None:
        """Make writers wait, so that no write is lost. `undo` frees them if the index is live."""

        def thaw() -> None:
            with suppress(ClusterError):
                if index in self.aliases(self.name, local=False).values():
                    self.block(index, False)

        undo.callback(thaw)
        self.block(index, True)

    def block(self, index: str, blocked: bool) -> None:
        """Block writes to an index, or allow them again."""
        if blocked:  # Unlike the setting, this waits for the writes that are under way.
            self.cluster.write("PUT", f"/{index}/_block/write")
            self.cluster.write("POST", f"/{index}/_refresh")
        else:
            self.cluster.write("PUT", f"/{index}/_settings", {"blocks.write": False})

    def commit(self, actions: list[Json], undo: ExitStack) -> None:
        """Change aliases, and run `undo` only if the cluster refuses.

        After any other failure the change may yet land, on an index that `undo` would delete.
        """
        pending = undo.pop_all()
        try:
            self.point(actions)
        except RefusedError:
            pending.close()
            raise
        except ClusterError as error:
            error.add_note("It may yet take effect. If not, writes may wait until you repeat it.")
            raise

    def point(self, actions: list[Json]) -> None:
        """Change aliases, all in one step."""
        if not self.cluster.write("POST", "/_aliases", {"actions": actions})["acknowledged"]:
            raise ClusterUnavailableError(
                "Not every node confirmed the change in time. Check index.version and "
                "index.versions() before you repeat it."
            )
