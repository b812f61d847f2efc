"""Reports as JSON files."""

import json
import os
from pathlib import Path
from typing import Any

FORMAT = 1
FilePath = str | os.PathLike[str]


def write(path: FilePath, data: dict[str, Any]) -> None:
    text = json.dumps({"format": FORMAT} | data, ensure_ascii=False, indent=1)
    # A lone surrogate becomes the escape that JSON has for it.
    Path(path).write_text(text + "\n", "utf-8", "backslashreplace")


def read(path: FilePath) -> dict[str, Any]:
    try:
        data = json.loads(Path(path).read_bytes())
    except ValueError:
        data = None
    if not isinstance(data, dict) or "format" not in data:
        raise not_a_report(path)
    if data["format"] != FORMAT:
        raise ValueError(f"{path} has format {data['format']!r}. Upgrade bm25-hybrid to read it.")
    return data


def not_a_report(path: FilePath) -> ValueError:
    return ValueError(f"{path} is not a report. Make one with retriever.evaluate(...).save(path).")
