"""Run the notebooks from top to bottom, and fail if a cell fails or warns."""

import argparse
import re
import sys
from pathlib import Path

import nbformat
from nbclient import NotebookClient

FOLDER = Path(__file__).parent


def execute(path: Path, save: bool) -> None:
    notebook = nbformat.read(path, as_version=4)
    client = NotebookClient(notebook, timeout=600, record_timing=False, coalesce_streams=True)
    client.execute(cwd=FOLDER)
    for cell in notebook.cells:
        # Progress bars belong to this run, not in the saved notebook.
        for output in [each for each in cell.get("outputs", []) if each.get("name") == "stderr"]:
            print(output.text, file=sys.stderr)
            if re.search(r"\wWarning: ", output.text):
                sys.exit(f"{path.name} shows a warning.")
            cell.outputs.remove(output)
    if save:
        nbformat.write(notebook, path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("notebooks", nargs="*", type=Path, help="default: all of them")
    parser.add_argument("--save", action="store_true", help="write the new output into them")
    arguments = parser.parse_args()
    for path in arguments.notebooks or sorted(FOLDER.glob("*.ipynb")):
        print(f"Running {path.name}", flush=True)
        execute(path, arguments.save)


if __name__ == "__main__":
    main()
