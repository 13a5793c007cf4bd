"""Saving and loading a fit of any model. docs/saving.md gives the format, which every later release must read."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jaxchoice.errors import InputError
from jaxchoice.frames.dynamic import schema as dynamic
from jaxchoice.frames.files import saving_archive
from jaxchoice.frames.files.opening import FilePath
from jaxchoice.frames.files.saving_archive import Contents
from jaxchoice.frames.files.saving_labels import decode_coding, encode_coding


class Schema(NamedTuple):
    """A model's own fields and arrays. `decode` also gets `coding`, `ranked` and `source`, which every fit has."""

    encode: Callable[[Any], Contents]
    decode: Callable[..., Any]


_SCHEMAS = {"dynamic_probit": Schema(dynamic.encode, dynamic.decode)}


def save(fit: Any, path: FilePath) -> None:
    own = _SCHEMAS[fit.model].encode(fit)
    shared = {"model": fit.model, "coding": encode_coding(fit.coding), "ranked": bool(fit.ranked), "source": fit.source}
    saving_archive.write(path, Contents(shared | own.fields, own.arrays))


def load(path: FilePath) -> Any:
    """The fit that `fit.save(path)` wrote. The file holds only data, so loading it runs no code."""
    with saving_archive.read(path) as saved:
        if (model := saved.value("model", str)) not in _SCHEMAS:
            raise InputError(f"{path} holds a {model!r} fit, which this jaxchoice does not know: install a newer one")
        coding = decode_coding(saved.fields["coding"])
        return _SCHEMAS[model].decode(saved, coding, saved.value("ranked", bool), saved.value("source", dict))
