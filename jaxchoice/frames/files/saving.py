"""Saving and loading a fit of any model. docs/saving.md gives the format, which every later release must read."""

from importlib import import_module
from typing import Any

from jaxchoice.errors import InputError
from jaxchoice.frames.files import saving_archive
from jaxchoice.frames.files.opening import FilePath
from jaxchoice.frames.files.saving_archive import Contents
from jaxchoice.frames.files.saving_labels import decode_coding, encode_coding
from jaxchoice.frames.fitting import MODELS


def _schema(model: str) -> Any:
    """The module that encodes and decodes a model's own fields. A static fit does not wait for the dynamic code."""
    return import_module(f"jaxchoice.frames.{'dynamic' if model == 'dynamic_probit' else 'static'}.schema")


def save(fit: Any, path: FilePath) -> None:
    own = _schema(fit.model).encode(fit)
    shared = {"model": fit.model, "coding": encode_coding(fit.coding), "ranked": bool(fit.ranked), "source": fit.source}
    saving_archive.write(path, Contents(shared | own.fields, own.arrays))


def load(path: FilePath) -> Any:
    """The fit that `fit.save(path)` wrote. The file holds only data, so loading it runs no code."""
    with saving_archive.read(path) as saved:
        if (model := saved.value("model", str)) not in MODELS:
            raise InputError(f"{path} holds a {model!r} fit, which this jaxchoice does not know: install a newer one")
        coding = decode_coding(saved.fields["coding"])
        return _schema(model).decode(saved, coding, saved.value("ranked", bool), saved.value("source", dict))
