"""The likelihood of independent cases, summed over blocks, devices and hosts."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh

from jaxchoice.estimation.cases import Cases, device_blocks
from jaxchoice.estimation.covariates import Covariates
from jaxchoice.estimation.likelihood import Likelihood
from jaxchoice.estimation.search import Evaluation
from jaxchoice.numerics.arrays import dot, einsum
from jaxchoice.numerics.sharding import sum_over_shards

# (point, covariates, what was observed, mass) -> each case's value and score, and the block's curvature. It must be
# hashable.
BlockKernel = Callable[[Array, Covariates, Any, Array], tuple[Array, Array, Array]]


class CaseTerms(NamedTuple):
    """Log probabilities and their derivatives, with the cases last."""

    values: Array
    by_utility: Array
    by_shape: Array


@dataclass(frozen=True)
class OuterProduct:
    """The `BlockKernel` of a model without a Hessian, whose curvature is the scores' outer product."""

    terms: Callable[[Array, Array, Any], CaseTerms]  # of the utilities, the shape's parameters and what was observed
    n_shape: int

    def __call__(self, point: Array, covariates: Covariates, observed: Any, mass: Array) -> tuple[Array, Array, Array]:
        size = len(point) - self.n_shape
        terms = self.terms(covariates.utilities(point[:size]), point[size:], observed)
        scores = jnp.concatenate([covariates.transposed(terms.by_utility, size), terms.by_shape])
        return terms.values, scores, einsum("ac,bc->ab", scores * mass, scores)


class IndependentCases(Likelihood):
    def __init__(self, cases: Cases, observe: Callable[[np.ndarray], tuple[Any, int]], kernel: BlockKernel) -> None:
        """`observe` turns tiers into the kernel's arrays, and says about how many numbers one case needs."""
        self.cases, self._kind = cases.merged()
        (observed, cost), (values, self._index) = observe(self.cases.tiers), self.cases.covariates
        self._kernel, self._mesh = kernel, cases.hosts.own
        self._blocks = device_blocks((values, observed), self.cases.mass, cost, self._mesh)

    def evaluate(self, point: np.ndarray) -> Evaluation:
        own, size = np.sum([np.asarray(block) for block in self._each_block(point, 0)], 0), len(point)
        total = self.cases.hosts.sum(own)
        return Evaluation(float(total[0]), total[1 : size + 1], total[size + 1 :].reshape(size, size))

    def scores(self, point: np.ndarray) -> np.ndarray:
        return np.concatenate(self._each_block(point, 1)).mT.reshape(-1, len(point))[self._kind]

    def _each_block(self, point: np.ndarray, part: int) -> list[Array]:
        return [_summed(point, self._index, block, self._kernel, self._mesh)[part] for block in self._blocks]


@partial(jax.jit, static_argnames=("kernel", "mesh"))
def _summed(point: Array, index: Array, block: Any, kernel: BlockKernel, mesh: Mesh | None) -> tuple[Array, Array]:
    """A block's value, gradient and curvature as one vector, and its cases' scores."""

    def on_device(shared: tuple[Array, Array], block: Any) -> tuple[Array, Array]:
        (point, index), ((columns, observed), mass) = shared, jax.tree.map(lambda leaf: leaf[0], block)
        values, scores, curvature = kernel(point, Covariates(columns, index), observed, mass)
        return jnp.concatenate([dot(values, mass)[None], dot(scores, mass), curvature.ravel()]), scores[None]

    return sum_over_shards(on_device, mesh, (point, index), block)
