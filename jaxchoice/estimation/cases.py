"""The cases of a static fit, each distinct one kept once, and their blocks on the device."""

from functools import partial
from typing import Any, NamedTuple, Self

import jax
import numpy as np
from jax.sharding import Mesh

from jaxchoice.estimation.covariates import Covariates
from jaxchoice.estimation.hosts import Hosts
from jaxchoice.numerics.arrays import bucket
from jaxchoice.numerics.sharding import own_shards, shard

_CPU_ENTRIES, _ACCELERATOR_ENTRIES = 2**18, 2**25


class Cases(NamedTuple):
    """With the cases on the last axis."""

    covariates: Covariates
    tiers: np.ndarray  # [alternatives, cases]
    mass: np.ndarray  # count times weight
    hosts: Hosts = Hosts()
    keys: Any = None  # where draws are due: a number for each case's maker that is the same on any host

    def merged(self) -> tuple[Self, np.ndarray]:
        """Identical cases as one, and each case's position among those."""
        rows, everyone = self.covariates.values.reshape(-1, len(self.mass)), np.arange(len(self.mass))
        # Sorting one random projection is far quicker than sorting whole cases.
        mix = np.cos(np.arange(len(rows) + len(self.tiers)) ** 2.0)
        key = mix[: len(rows)] @ rows + mix[len(rows) :] @ self.tiers
        if np.count_nonzero(np.diff(np.sort(key))) > 0.75 * len(key):
            return self, everyone
        _, first, kind = np.unique(key, return_index=True, return_inverse=True)
        twin = first[kind]
        same = (rows == rows[:, twin]).all(0) & (self.tiers == self.tiers[:, twin]).all(0)
        kept, kind = np.unique(np.where(same, twin, everyone), return_inverse=True)
        covariates, keys = self.covariates.select(kept), None if self.keys is None else self.keys[kept]
        return type(self)(covariates, self.tiers[:, kept], np.bincount(kind, self.mass), self.hosts, keys), kind


class People(NamedTuple):
    """Who made each choice. A case's mass is then its person's weight times its repeats."""

    of_case: np.ndarray  # numbered from 0
    repeats: np.ndarray  # [cases]
    weights: np.ndarray  # [people]


def items_at_once(cost: int) -> int:
    """How many items of `cost` numbers each stay in a CPU's cache, or keep an accelerator busy."""
    return max(1, (_CPU_ENTRIES if jax.default_backend() == "cpu" else _ACCELERATOR_ENTRIES) // cost)


def device_blocks(arrays: Any, mass: np.ndarray, cost: int, mesh: Mesh | None) -> list[tuple[Any, Any]]:
    """Cut the last axis into blocks of one rounded size, so that one compilation serves any number of cases.

    Each array gains a first axis, over the devices. The last block is filled with copies of a real case, without mass.
    """
    shards = own_shards(mesh)
    size = shards * min(bucket(-(-len(mass) // shards)), bucket(items_at_once(cost), steps=1))

    def cut(array: np.ndarray, start: int, filled: bool = True) -> np.ndarray:
        part = array[..., start : start + size]
        if missing := size - part.shape[-1]:
            part = np.concatenate([part, np.repeat(part[..., :1] * filled, missing, -1)], -1)
        return np.moveaxis(part.reshape(*part.shape[:-1], shards, size // shards), -2, 0)

    blocks = (
        (jax.tree.map(partial(cut, start=start), arrays), cut(mass, start, False))
        for start in range(0, len(mass), size)
    )
    # A CPU reads one small block from the host more quickly than it takes a copy.
    stays = mesh is None and len(mass) <= size and jax.default_backend() == "cpu"
    return [block if stays else shard(block, mesh) for block in blocks]
