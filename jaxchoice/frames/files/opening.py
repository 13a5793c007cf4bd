"""Opening a file that may be compressed, with one message for whatever goes wrong."""

import bz2
import gzip
import lzma
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from typing import IO, Any

from jaxchoice.errors import InputError

FilePath = str | PathLike[str]


def _only_member(path: Path, mode: str) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        # The Finder adds a folder of its own to every archive.
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")]
        if len(names) != 1:
            raise InputError(f"{path} holds {len(names)} files, not one: unpack it")
        return archive.open(names[0])


_OPENERS: dict[str, Callable[[Path, str], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
}
_DAMAGE = (OSError, EOFError, LookupError, ValueError, RuntimeError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)


def format_suffix(path: FilePath) -> str:
    """`.csv` for both `a.csv` and `a.CSV.gz`."""
    name = Path(Path(path).name.lower())
    return Path(name.stem).suffix if name.suffix in _OPENERS else name.suffix


@contextmanager
def opened(path: FilePath, encoding: str | None, *faults: type[Exception]) -> Iterator[IO[bytes]]:
    """The file's uncompressed bytes. Within the block, the usual errors and a library's `faults` become one message."""
    damage: tuple[type[Exception], ...] = (*_DAMAGE, *faults)
    try:
        with _OPENERS.get(Path(path).suffix.lower(), Path.open)(Path(path).expanduser(), "rb") as stream:
            yield stream
    except InputError:
        raise
    except UnicodeError:
        if encoding is None:
            raise InputError(f"{path} cannot be read: it is damaged") from None
        raise InputError(
            f"{path} is not {encoding} text: save it as UTF-8, or name its encoding, such as"
            " --encoding cp1252 or utf-16 (encoding= in Python)"
        ) from None
    except damage as error:
        reason = getattr(error, "strerror", None) or " ".join(str(error).split())[:300]
        raise InputError(f"{path} cannot be read: {reason}") from None
