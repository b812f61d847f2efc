"""Install the oldest release that each bound in pyproject.toml allows, and run smoke.py on it.

Run it with the oldest supported Python, which those releases have wheels for, and with
BM25_HYBRID_OPENSEARCH set. It tests the last commit.
"""

import re
import subprocess
import sys
import tempfile
import tomllib
import venv
from collections.abc import Iterable
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
# Three extras are for developers, and multilingual has no bound of its own and brings PyTorch.
UNCHECKED = {"test", "bench", "dev", "multilingual"}


def pins(requirements: Iterable[str]) -> list[str]:
    """`name==version` for each requirement that has a lower bound."""
    bounds = (re.match(r"([\w.-]+).*?[>~]=\s*([\w.]+)", line) for line in requirements)
    return [f"{bound[1]}=={bound[2]}" for bound in bounds if bound]


def run(*command: object, cwd: Path | None = None) -> None:
    subprocess.run(list(map(str, command)), cwd=cwd, check=True)


def install(folder: Path, requirements: list[str]) -> Path:
    """Make a virtual environment that holds these, and return its Python."""
    print("Installing", *requirements, flush=True)
    venv.create(folder, symlinks=True)
    python = folder / "bin" / "python"
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-compile"]
    # A bound must hold for users who have no compiler. jieba is plain Python and has no wheel.
    run(*pip, "--only-binary=:all:", "--no-binary=jieba", *requirements)
    return python


def main(scratch: Path) -> None:
    clone = scratch / "clone"
    run("git", "clone", "--quiet", ROOT, clone)
    settings = tomllib.loads((clone / "pyproject.toml").read_text(encoding="utf-8"))
    project = settings["project"]
    extras = project["optional-dependencies"]

    python = install(scratch / "build", pins(settings["build-system"]["requires"]))
    build = "from setuptools.build_meta import build_wheel as build; build('dist', {'quiet': '1'})"
    run(python, "-c", build, cwd=clone)
    (wheel,) = clone.glob("dist/*.whl")

    # LlamaIndex needs a later tqdm than ours, and langchain-chroma a later langchain-core.
    together = sorted(extras.keys() - UNCHECKED - {"llamaindex"})
    oldest = pins(project["dependencies"] + [line for name in together for line in extras[name]])
    # The oldest chromadb that langchain-chroma allows.
    chroma = ["chromadb==1.3.5", "langchain-chroma", "llama-index-vector-stores-chroma"]
    for name, chosen, requirements in (
        ("core", together, [*oldest, "langchain", "python-docx"]),
        ("chroma", ["llamaindex"], pins(extras["llamaindex"]) + chroma),
    ):
        python = install(scratch / name, [f"{wheel}[{','.join(chosen)}]", *requirements])
        run(python, "-I", clone / ".ci" / "smoke.py", name, *chosen, cwd=scratch)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
