"""Time rank distributions, elections and rationing, cold and warm, against NumPy where it has a way."""

import resource
from math import comb

import jax
import numpy as np
from timing import describe_machine, report

import jaxchoice as jc

jax.config.update("jax_enable_x64", True)
rng = np.random.default_rng(1)


def numpy_theorem(n):
    """Theorem 1 for logits as two matrix products, with its coefficients prepared outside the timing."""
    inside = np.array([[subset >> j & 1 for j in range(n)] for subset in range(1, 2**n)], float)
    by_size = [
        [(-1) ** (size - n + r - 1) * comb(size - 1, n - r) for r in range(1, n + 1)] for size in range(1, n + 1)
    ]
    coefficients = np.einsum("bi,br->bir", inside, np.array(by_size)[inside.sum(1).astype(int) - 1]).reshape(-1, n * n)

    def ranks(utilities):
        weights = np.exp(utilities)
        return weights[..., None] * (np.reciprocal(weights @ inside.T) @ coefficients).reshape(-1, n, n)

    return ranks


def numpy_simulation(utilities, draws=250_000):
    """Enough draws for a standard error of 1e-3 at worst."""
    order = np.argsort(-utilities - rng.gumbel(size=(draws, len(utilities))))
    return np.array([np.bincount(column, minlength=len(utilities)) for column in order.T]).T / draws


def time_logits(n, people):
    utilities, theorem = rng.normal(size=(people, n)), numpy_theorem(n)
    model = jc.Logit(utilities)
    report(
        f"logit, {people:,} people, {n} alternatives",
        lambda: jc.rank_probabilities(model),
        lambda: theorem(utilities),
        15,
    )
    np.testing.assert_allclose(jc.rank_probabilities(model), theorem(utilities), atol=1e-9)


def time_ranks(name, model, baseline=None):
    report(name, lambda: jc.rank_probabilities(model), baseline, rounds=3)
    error = np.abs(np.sum(jc.rank_probabilities(model), 0) - 1).max()
    print(f"    columns sum to 1 within {error:.0e}; peak so far {resource.getrusage(0).ru_maxrss / 2**20:.2f} GiB")


if __name__ == "__main__":
    describe_machine()
    values, loadings = rng.normal(size=1000), rng.normal(size=(30, 3))
    time_ranks("logit, 1,000 alternatives", jc.Logit(values))
    time_ranks("independent probit, 1,000 alternatives", jc.Probit(values, np.eye(1000)))
    time_ranks("mean of a million logits, 8 alternatives", jc.Mixture(jc.Logit(rng.normal(size=(10**6, 8)))))
    time_ranks("logit, 60 alternatives", jc.Logit(values[:60]), lambda: numpy_simulation(values[:60]))
    time_ranks(
        "nested logit, 100 alternatives", jc.NestedLogit(values[:100], np.arange(100).reshape(5, 20), np.full(5, 0.4))
    )
    time_ranks("correlated probit, 30 alternatives", jc.Probit(values[:30], np.eye(30) + loadings @ loadings.T / 3))
    for size in ((6, 50_000), (9, 10_000), (13, 1000)):
        time_logits(*size)
    people, key = jc.Mixture(jc.Logit(rng.normal(size=(10_000, 8)))), jax.random.key(0)
    report("seven rules, 10,000 people, 8 candidates", lambda: jc.compare_rules(people))
    report("Borda election of theirs, 100 voters", lambda: jc.election(people, "borda", 100, key), rounds=1)
    report("Borda election of theirs, a million voters", lambda: jc.election(people, "borda", 10**6, key))
    report("rationing of theirs, all 8 limited", lambda: jc.ration(people, np.linspace(0.05, 0.2, 8)))
