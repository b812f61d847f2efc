"""What an index records of its analysis, so that it can tell when the terms have changed."""

import os
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from zlib import crc32

import opencc
import Stemmer

from .terms import word_key

# Stored indexes know the user's own tokenizer by its output on this text, so it must never change.
PROBE = (
    "The organizations were running 3.5% faster, added universal e-mail; getUserById isn't C++! "
    "华东区退货率上升，见第二十三条。頭髮 ＥＲＲ409 Häuser información доставки a|b/c_d\tend"
)


def fingerprint(values: Iterable[object]) -> str:
    """A short hash of the values that is the same in every process."""
    return f"{word_key(ascii(list(values))):x}"


def _installed_version(distribution: str, module: ModuleType) -> str:
    """The version in the name of the installer's record beside a module, or else its checksum.

    `Stemmer.version()` says 2.0.1 in PyStemmer 3.0.0, and importlib.metadata is a heavy import.
    """
    with suppress(OSError, AttributeError):
        file = Path(str(module.__file__))
        folder = file.parent.parent if file.stem == "__init__" else file.parent
        record = re.compile(rf"{distribution}-([^-]+).*\.(?:dist|egg)-info", re.IGNORECASE)
        versions = [found[1] for found in map(record.fullmatch, os.listdir(folder)) if found]
        return versions[0] if len(versions) == 1 else f"{crc32(file.read_bytes()):x}"
    return "unknown"


# Read at import, so that they name the code that is loaded even if it is then upgraded on disk.
UNICODE = f"Unicode {unicodedata.unidata_version}"
OPENCC = f"OpenCC {getattr(opencc, '__version__', None) or _installed_version('opencc', opencc)}"
STEMMER = f"PyStemmer {_installed_version('pystemmer', Stemmer)}"
