"""Set up a virtual environment in .venv, then run one of the project's jobs in it.

python run.py demo [folder] [question ...]   answer questions over a folder of documents
python run.py test [pytest arguments]        run the tests
python run.py lint                           run ruff, mypy and import-linter
python run.py quality FOLDER                 measure ranking on BEIR-layout sets
python run.py speed FOLDER                   measure speed and size beside other engines
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

# For each job: the extra that it needs, and its commands.
JOBS = {
    "demo": ("demo", ["python -m examples.demo"]),
    "test": ("test", ["python -m pytest --numprocesses=2 --dist=loadfile"]),
    "lint": ("dev", ["ruff check", "ruff format --check", "mypy", "lint-imports"]),
    "quality": ("test", ["python -m benchmarks.quality"]),
    "speed": ("bench", ["python -m benchmarks.speed"]),
}
INCLUDED_IN = {"demo": ["multilingual", "test", "dev", "bench"], "test": ["dev", "bench"]}


def install(extra: str) -> None:
    """Skipped while pyproject.toml is as it was at the last install."""
    digest = hashlib.sha256((ROOT / "pyproject.toml").read_bytes()).hexdigest()[:16]
    stamps = [VENV / f"installed-{each}-{digest}" for each in [extra, *INCLUDED_IN.get(extra, [])]]
    if any(stamp.exists() for stamp in stamps):
        return
    print(f"Installing the {extra} extra into {VENV} ...", file=sys.stderr, flush=True)
    if not PYTHON.exists():
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    pip = [str(PYTHON), "-m", "pip", "install", "--quiet", "--no-compile"]
    subprocess.run([*pip, "--editable", f"{ROOT}[{extra}]"], check=True)
    stamps[0].touch()


def main() -> int:
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit("bm25-hybrid needs Python 3.11 or later.")
    if len(sys.argv) < 2 or sys.argv[1] not in JOBS:
        sys.exit(__doc__)
    job, *arguments = sys.argv[1:]
    extra, commands = JOBS[job]
    if job == "demo" and "--multilingual" in arguments:
        extra = "multilingual"
    # Paths given to the demo and the benchmarks are relative to where the user stands.
    folder = ROOT if job in ("test", "lint") else None
    environment = {**os.environ, "PYTHONPATH": str(ROOT), "PYTHONUTF8": "1"}
    try:
        install(extra)
        for program, *options in map(str.split, commands):
            subprocess.run(
                [PYTHON.parent / program, *options, *arguments],
                cwd=folder,
                env=environment,
                check=True,
            )
    except subprocess.CalledProcessError as error:
        return error.returncode
    return 0


if __name__ == "__main__":
    sys.exit(main())
