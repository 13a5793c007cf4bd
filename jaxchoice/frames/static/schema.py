"""A static fit's part of a saved file. The names here are the format's, and outlive any change to the classes."""

from typing import Any

from jaxchoice.frames.coding import Coding
from jaxchoice.frames.files.saving_archive import Contents
from jaxchoice.frames.files.saving_labels import decode_labels, encode_labels
from jaxchoice.frames.static.result import StaticFit, individual_table
from jaxchoice.frames.static.specification import Specification
from jaxchoice.frames.static.statistics import Statistics

# Each field's attribute and type, by its name in the file.
_SPECIFICATION: dict[str, tuple[str, Any]] = {
    "nests": ("nests", dict),
    "shared_scale": ("shared_scale", bool),
    "random": ("random", dict),
    "correlated": ("correlated", bool),
    "independent_errors": ("independent_errors", bool),
    "draws_asked": ("draws", int | None),
}
_STATISTICS: dict[str, tuple[str, Any]] = {
    "log_likelihood": ("llf", float),
    "chance_log_likelihood": ("llnull", float),
    "outcome_checksum": ("outcomes", float),
    "n_cases": ("nobs", int),
    "n_free": ("df_model", int),
    "standard_errors": ("cov_type", str),
    "penalty": ("penalty", float),
    "simulation_error": ("simulation_error", float),
    "draws": ("draws", int | None),
    "posterior_method": ("method", str | None),
}


def encode(fit: StaticFit) -> Contents:
    fields = {"parameters": fit.params.index.tolist(), "notes": fit.notes, "people": None}
    for owner, names in ((fit.specification, _SPECIFICATION), (fit.statistics, _STATISTICS)):
        fields |= {name: getattr(owner, attribute) for name, (attribute, _) in names.items()}
    arrays = {"estimate": fit.estimate, "cov_root": fit.directions}
    if fit.individuals is not None:
        fields["people"] = encode_labels(fit.individuals.index.get_level_values(0)[:: len(fit.specification.random)])
        arrays["individuals"] = fit.individuals.to_numpy()
    return Contents(fields, arrays)


def decode(saved: Contents, coding: Coding, ranked: bool, source: dict[str, Any]) -> StaticFit:
    options, figures = (
        {attribute: saved.value(name, kind) for name, (attribute, kind) in names.items()}
        for names in (_SPECIFICATION, _STATISTICS)
    )
    specification = Specification(saved.value("model", str), **options)
    if (names := specification.build(coding)[1]) != saved.fields["parameters"]:
        raise ValueError("its parameters are not those of its model")
    individuals = None
    if saved.fields["people"] is not None:
        people, random = decode_labels(saved.fields["people"]), list(specification.random)
        individuals = individual_table(people, random, saved.array("individuals", len(people) * len(random), 2))
    estimate, root = (
        saved.array("estimate", len(names)),
        saved.array("cov_root", len(saved.arrays["cov_root"]), len(names)),
    )
    notes = saved.value("notes", list)
    return StaticFit(coding, ranked, source, specification, estimate, root, Statistics(**figures), notes, individuals)
