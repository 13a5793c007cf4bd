"""A mixture's members spread over devices and hosts. Only weighted sums of their results are exchanged."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from jaxchoice.errors import InputError
from jaxchoice.models.base import ChoiceModel
from jaxchoice.models.mixture import Mixture
from jaxchoice.numerics.arrays import is_traced
from jaxchoice.numerics.gaussian_ranks import REPLICATES
from jaxchoice.numerics.sharding import from_hosts, own_shards, shard, sum_over_shards
from jaxchoice.ranks.paths import Path

Ranker = Callable[[ChoiceModel, Array, Path], Array]


def _dealt(population: Mixture, mesh: Mesh) -> tuple[dict[int, Array], Mixture]:
    """The arrays that differ by member, with that axis first and sharded, and the mixture of the first member."""
    (arrays, ranks), count = population.arrays(), population.n_members
    xp = jnp if is_traced(arrays) else np
    arrays = [xp.asarray(array) for array in arrays]
    arrays[-2] = xp.broadcast_to(arrays[-2], (*arrays[-2].shape[:-1], count)).astype(population.dtype)
    rows, spare = {}, -count % own_shards(mesh)
    for index, (array, rank) in enumerate(zip(arrays, ranks, strict=True)):
        if array.shape[-rank] == count:
            # Copies of a real member fill up the devices, with no weight.
            members = xp.moveaxis(array, -rank, 0)
            filler = xp.zeros_like(members[:1]) if index == len(arrays) - 2 else members[:1]
            rows[index] = xp.concatenate([members, *[filler] * spare]) if spare else members
            arrays[index] = xp.moveaxis(members[:1], 0, -rank)
    return shard(rows, mesh), population.with_arrays(arrays)


@jax.jit(static_argnames=("ranker", "mesh"))
def _totals(ranker: Ranker, rows: dict[int, Array], first: Mixture, available: Array, path: Path, mesh: Mesh) -> Any:
    def on_device(shared: tuple[Mixture, Array], rows: dict[int, Array]) -> tuple[tuple[Array, Array], None]:
        first, available = shared
        arrays, ranks = first.arrays()
        for index, members in rows.items():
            arrays[index] = jnp.moveaxis(members, 0, -ranks[index])
        mass = arrays[-2].sum(-1, keepdims=True)
        arrays[-2] = jnp.where(mass == 0, 1, arrays[-2])
        mass = mass[..., None, None]
        return (mass * ranker(first.with_arrays(arrays), available, path), mass), None

    return sum_over_shards(on_device, mesh, (first, available), rows)[0]


def spread_ranks(ranker: Ranker, population: ChoiceModel, available: Any, path: Path, mesh: Mesh) -> Array:
    """`ranker(population, available, path)` for the members of all hosts together. Each host takes its own `path`."""
    if not isinstance(population, Mixture):
        raise InputError(f"devices share the members of a Mixture, and a {type(population).__name__} has none")
    totals, mass = _totals(ranker, *_dealt(population, mesh.local_mesh), available, path, mesh.local_mesh)
    if not mesh.is_multi_process:
        return totals / mass
    if is_traced(totals):
        raise InputError("ranks are added up over hosts outside jit, vmap and grad")
    # One host may have sampled where another had an exact path.
    totals = np.broadcast_to(totals, (*totals.shape[:-3], REPLICATES, *totals.shape[-2:]))
    return jnp.asarray(from_hosts(totals, mesh).sum(0) / from_hosts(mass, mesh).sum(0))
