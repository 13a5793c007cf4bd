"""The container of a saved fit: a zip of one JSON document and some `.npy` arrays. Reading it runs no code."""

import io
import json
import os
import secrets
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from jaxchoice.errors import InputError
from jaxchoice.frames.files.opening import FilePath

FORMAT = 1
_KIND, _DOCUMENT = "jaxchoice fit", "fit.json"
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, MemoryError),  # from the bytes
    *(LookupError, ValueError, TypeError, AttributeError, ArithmeticError),  # from fields that are not as written
)


@dataclass(frozen=True)
class Contents:
    fields: dict[str, Any] = field(default_factory=dict)  # plain values
    arrays: dict[str, Any] = field(default_factory=dict)  # of numbers or flags

    def array(self, name: str, *shape: int, dtype: type = float) -> np.ndarray:
        """A finite array of this shape, or else the file is damaged."""
        array = self.arrays[name].astype(dtype, casting="same_kind")
        if array.shape != shape or not np.isfinite(array).all():
            raise ValueError(f"{name} is not a finite array of shape {shape}")
        return array

    def value(self, name: str, kind: Any) -> Any:
        """A field of this type, or else the file is damaged."""
        if not isinstance(self.fields[name], kind):
            raise TypeError(f"{name} has the wrong type")
        return self.fields[name]


def write(path: FilePath, contents: Contents) -> None:
    """Any file at `path` stays whole until the new one is complete."""
    try:
        document = json.dumps({"kind": _KIND, "format": FORMAT} | contents.fields, indent=1, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"a fit's source must hold only plain values, as JSON does: {error}") from None
    target = _checked(path).resolve()
    if target.exists() and not target.is_file():
        raise InputError(f"{path} cannot be written: it is a folder or a device, and a file's name is expected")
    draft = target.with_name(f".writing-{secrets.token_hex(8)}")
    try:
        with draft.open("xb") as stream:
            _pack(stream, document, contents.arrays)
            stream.flush()
            os.fsync(stream.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}") from None
    finally:
        if draft.exists():
            draft.unlink()


def _pack(stream: Any, document: str, arrays: dict[str, Any]) -> None:
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(_DOCUMENT, document)
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, np.asarray(array), allow_pickle=False)


@contextmanager
def read(path: FilePath) -> Iterator[Contents]:
    """The file's contents. A failure to make sense of them, within the block, is reported as damage."""
    foreign = InputError(f"{path} is not a saved fit: load reads what a fit's save method wrote")
    try:
        stream = _checked(path).open("rb")
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    with stream:
        if stream.read(2) != b"PK":
            raise foreign
        try:
            archive = zipfile.ZipFile(stream)
            fields = json.loads(archive.read(_DOCUMENT)) if _DOCUMENT in archive.namelist() else None
            if not isinstance(fields, dict) or fields.get("kind") != _KIND:
                raise foreign
            if fields["format"] > FORMAT:
                raise InputError(
                    f"{path} has format {fields['format']}, and this jaxchoice reads up to format {FORMAT}:"
                    " install a newer one"
                )
            members = [name for name in archive.namelist() if name.endswith(".npy")]
            # Reading a member whole has its checksum checked.
            arrays = {name[:-4]: np.load(io.BytesIO(archive.read(name)), allow_pickle=False) for name in members}
            yield Contents(fields, arrays)
        except InputError:
            raise
        except _DAMAGE as error:
            reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
            raise InputError(f"{path} is damaged or incomplete ({reason}): restore it, or fit again") from None


def _checked(path: FilePath) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"a file's path is expected, not a {type(path).__name__}")
    return Path(path).expanduser()
