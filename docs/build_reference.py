"""Write docs/reference.md from the docstrings: `make docs`."""

import inspect
import re
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

import jaxchoice as jc

PAGE = Path(__file__).with_name("reference.md")
# Each section's public names come from these folders.
SECTIONS = {
    "Tables": ("frames",),
    "Choice models": ("models",),
    "Ranks and rationing": ("ranks",),
    "Voting": ("voting",),
    "The dynamic probit on arrays": ("observations", "dynamic"),
    "Posteriors": ("posterior",),
    "Numerics and errors": ("numerics", "errors"),
}
# Classes that users receive or inherit from, but do not name.
RESULTS = {
    "frames.results": ["Fit"],
    "frames.static.result": ["StaticFit"],
    "frames.dynamic.result": ["DynamicFit"],
    "frames.collective": ["Rationed"],
    "models.base": ["ChoiceModel"],
    "dynamic.results": ["Posterior", "Filtered"],
    "dynamic.learning": ["Learned"],
    "posterior.predictive": ["Forecast"],
    "posterior.static": ["StaticPosterior"],
}
# Of these classes, only the listed members are for users. Choice models have theirs from `ChoiceModel`.
MEMBERS = {
    "ChoiceModel": ["choice_probabilities", "sample_rankings"],
    "ChoiceData": ["from_long", "from_wide", "from_preflib"],
    "DynamicProbit": [],
}


def call(name: str, function: Any) -> str:
    signature = inspect.signature(function)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    text = str(signature.replace(parameters=parameters, return_annotation=signature.empty))
    return name + re.sub(r"=EP\([^)]*\)", "=EP()", text)


def prose(thing: Any) -> str:
    """A docstring as Markdown, with its arguments and attributes as lists."""
    body, *lists = re.split(r"\n(?:Args|Attributes):\n", inspect.cleandoc(thing.__doc__))
    bullets = [re.sub(r"^    (\S[^:\n]*):", r"- `\1`:", part, flags=re.MULTILINE) for part in lists]
    return "\n".join([body, *(re.sub(r"^ {5,}", "  ", part, flags=re.MULTILINE) for part in bullets)])


def members(kind: type) -> list[str]:
    entries, is_model = [], kind.__module__.startswith("jaxchoice.models")
    for name in MEMBERS.get(kind.__name__, [] if is_model else vars(kind)):
        member = vars(kind)[name]
        is_property = isinstance(member, property | cached_property)
        if not name.startswith("_") and (is_property or inspect.isroutine(member)) and member.__doc__:
            label = f"{kind.__name__}.{name}"
            entries.append(f"#### `{label if is_property else call(label, getattr(kind, name))}`\n\n{prose(member)}")
    return entries


def entry(name: str, thing: Any, constructed: bool = True) -> list[str]:
    is_class = inspect.isclass(thing)
    plain = is_class and (not constructed or name in ("ChoiceData", "Observations") or "errors" in thing.__module__)
    return [f"### `{name if plain else call(name, thing)}`\n\n{prose(thing)}", *(members(thing) if is_class else [])]


def build() -> str:
    public = {name: getattr(jc, name) for name in dir(jc)}
    parts = ["# API reference\n\nWith `import jaxchoice as jc`. `make docs` builds this page from the docstrings."]
    for title, folders in SECTIONS.items():
        parts.append(f"## {title}")
        for name, thing in public.items():
            if not inspect.ismodule(thing) and thing.__module__.split(".")[1] in folders:
                parts += entry(name, thing)
        for home, names in RESULTS.items():
            for name in names if home.split(".")[0] in folders else []:
                parts += entry(name, getattr(import_module(f"jaxchoice.{home}"), name), constructed=False)
    for title, module in public.items():
        if inspect.ismodule(module):
            parts.append(f"## `jc.{title}`")
            for name, thing in vars(module).items():
                own = callable(thing) and getattr(thing, "__module__", "").startswith(module.__name__)
                if own and not name.startswith("_"):
                    parts += entry(f"{title}.{name}", thing)[:1]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(build(), encoding="utf-8")
