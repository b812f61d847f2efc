"""Read a text file in whichever encoding an editor or a spreadsheet saved it."""

import io
import math
import os
from pathlib import Path

# GB18030 includes GBK, cp950 is Windows' Big5, and cp1252 is Western Excel's.
_LIKELY = ["utf_8", "utf_16", "gb18030", "cp950", "cp1252"]
# The most "chaos" that a guess may show. The library's own 0.2 refuses some short Chinese sheets.
_MAX_CHAOS = 0.5


def read_text(path: str | os.PathLike[str], encoding: str | None = None) -> str:
    """A file's text, without a byte order mark and with every line ending as a line feed."""
    data = Path(path).read_bytes()
    if not (chosen := encoding or _detected(data)):
        raise UnicodeError(
            f"{path} is not text in UTF-8, UTF-16, GBK, Big5 or Windows-1252. Save it as UTF-8, "
            'or name its encoding, such as encoding="cp1251".'
        )
    try:
        return io.TextIOWrapper(io.BytesIO(data), chosen).read().removeprefix("\ufeff")
    except (UnicodeError, LookupError) as error:
        raise UnicodeError(
            f"{path} cannot be read as {chosen} ({error}). Correct encoding=, or leave it out."
        ) from None


def _detected(data: bytes) -> str | None:
    """The encoding that charset-normalizer finds. Valid UTF-8 is always taken for UTF-8."""
    from charset_normalizer import from_bytes

    matches = from_bytes(
        data,
        cp_isolation=_LIKELY,
        chunk_size=20_000,  # Its small samples would miss the few Chinese rows of an English file.
        threshold=math.inf,  # Or it would rule out UTF-8 that looks odd, such as a list of symbols.
        preemptive_behaviour=False,  # A text may mention a charset that it is not in.
    )
    best = next((match for match in matches if match.encoding == "utf_8"), matches.best())
    # UTF-16 without its mark shows as NULs. As a candidate, it would win over short GBK files.
    if best and best.encoding in ("utf_8", "utf_16"):
        return None if "\0" in str(best)[:2] else best.encoding
    return best.encoding if best and best.chaos <= _MAX_CHAOS and b"\0" not in data else None
