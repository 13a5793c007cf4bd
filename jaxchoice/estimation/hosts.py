"""Where a fit's cases lie. Every host runs the same search, on sums over all of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from jax.sharding import Mesh

from jaxchoice.numerics.sharding import from_hosts, mesh_of


@dataclass(frozen=True)
class Hosts:
    mesh: Mesh | None = None  # of all hosts' devices

    @classmethod
    def of(cls, devices: Sequence[Any] | None) -> Self:
        return cls(mesh_of(devices))

    @property
    def several(self) -> bool:
        return self.mesh is not None and self.mesh.is_multi_process

    @property
    def own(self) -> Mesh | None:
        """This host's devices. Hosts need not agree on shapes, since only small sums pass between them."""
        return None if self.mesh is None else mesh_of(self.mesh.local_devices)

    def each(self, value: Any) -> np.ndarray:
        """Stacked. All hosts must ask together, with the same shape."""
        return np.asarray(from_hosts(np.asarray(value), self.mesh))

    def sum(self, value: Any) -> Any:
        return self.each(value).sum(0)

    def max(self, value: Any) -> Any:
        return self.each(value).max(0)

    def pooled(self, keys: np.ndarray) -> np.ndarray:
        """All hosts' `keys` in one vector."""
        counts = self.each(len(keys))
        return self.each(np.pad(keys, (0, counts.max() - len(keys))))[np.arange(counts.max()) < counts[:, None]]
