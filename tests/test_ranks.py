import json

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import Electorate, assert_gradient_matches, order_probability, ranks_by_enumeration
from scipy.special import softmax

import jaxchoice as jc

pytestmark = pytest.mark.usefixtures("quick_compilation")
SEEDS = st.integers(0, 10**6)


def nested(utilities, scales=(0.3, 1.0, 0.6)):
    return jc.NestedLogit(utilities, [range(k, np.shape(utilities)[-1], 3) for k in range(3)], np.array(scales))


def independent_probit(utilities):
    return jc.Probit(utilities, np.diag(np.linspace(0.5, 2, len(utilities))))


@given(seed=SEEDS, offered=st.lists(st.booleans(), min_size=5, max_size=5))
def test_the_whole_paper_against_enumeration(seed, offered):
    people = Electorate.random(5, seed)
    model, ranks, count = jc.ChoiceTable(people.table()), people.ranks(offered), sum(offered)
    np.testing.assert_allclose(jc.block_marschak(model), people.block_marschak(), atol=1e-14)
    np.testing.assert_allclose(jc.rank_probabilities(model, available=offered), ranks, atol=1e-14)
    np.testing.assert_allclose(jc.second_best_probabilities(model, offered), ranks[:, 1], atol=1e-14)
    np.testing.assert_allclose(jc.worst_choice_probabilities(model, offered), ranks[:, count - 1], atol=1e-14)
    np.testing.assert_allclose(jc.expected_borda(model, available=offered), ranks @ (count - np.arange(5)), atol=1e-13)
    np.testing.assert_allclose(
        jc.borda_points(ranks, 3) @ np.arange(4), jc.expected_borda(model, 3, offered), atol=1e-13
    )


@given(seed=SEEDS, spread=st.sampled_from([0, 1, 40]))
def test_logit_keeps_relative_accuracy(seed, spread):
    utilities = spread * np.random.default_rng(seed).normal(size=5)
    want = Electorate.logit(utilities).ranks()
    np.testing.assert_allclose(jc.rank_probabilities(jc.Logit(utilities)), want, rtol=1e-11, atol=1e-250)
    # Among many that are not on offer, the same five take the quadrature.
    padded = jc.rank_probabilities(jc.Logit(np.r_[utilities, np.full(15, np.nan)]), available=np.arange(20) < 5)
    np.testing.assert_allclose(padded, np.pad(want, (0, 15)), rtol=1e-9, atol=1e-250)


def test_independent_probit_against_enumeration():
    utilities, sd = np.array([0.3, -1, 0, 2, 0.5]), np.sqrt(np.linspace(0.5, 2, 5))
    want = ranks_by_enumeration(5, lambda order: order_probability(utilities, sd, np.zeros(5), [order]))
    np.testing.assert_allclose(jc.rank_probabilities(independent_probit(utilities)), want, atol=1e-7)


@pytest.mark.parametrize(("build", "n"), [(jc.Logit, 9), (jc.Logit, 14), (nested, 12)])
@given(seed=SEEDS, spread=st.sampled_from([0.5, 4]))
def test_each_path_agrees_with_the_theorem(build, n, seed, spread):
    rng = np.random.default_rng(seed)
    model, offered = build(spread * np.linspace(-1, 1, n)[rng.permutation(n)]), rng.random(n) < rng.choice([0.4, 2])
    ranks = jc.rank_probabilities(model, available=offered)
    np.testing.assert_allclose(ranks, jc.rank_probabilities(model, available=offered, method="subsets"), atol=1e-11)
    np.testing.assert_allclose(ranks[:, :3], jc.rank_probabilities(model, 3, offered, "subsets"), atol=1e-11)


@pytest.mark.parametrize(("build", "n"), [(jc.Logit, 7), (jc.Logit, 150), (independent_probit, 60), (nested, 45)])
@given(seed=SEEDS, spread=st.sampled_from([0, 3, 15]))
def test_sums_and_relabelling(build, n, seed, spread):
    rng = np.random.default_rng(seed)
    utilities, order = spread * np.r_[-1, 1, rng.uniform(-1, 1, n - 2)], rng.permutation(n)
    model = build(utilities)
    ranks = jc.rank_probabilities(model)
    assert ranks.min() >= 0
    np.testing.assert_allclose([ranks.sum(0), ranks.sum(1)], 1, atol=1e-11)
    np.testing.assert_allclose(ranks @ np.arange(n, 0, -1), jc.expected_borda(model), atol=1e-9)
    if build is nested:
        relabelled = jc.NestedLogit(
            utilities[order], [np.argsort(order)[list(nest)] for nest in model.nests], model.scales
        )
    else:
        relabelled = (
            jc.Logit(utilities[order]) if build is jc.Logit else jc.Probit(utilities[order], model.cov[order][:, order])
        )
    if build is not nested or seed % 8 == 0:  # new nests are a new compilation
        np.testing.assert_allclose(jc.rank_probabilities(relabelled), ranks[order], atol=1e-11)


def test_a_thousand_alternatives():
    utilities = 3 * np.random.default_rng(0).normal(size=1000)
    ranks, first = jc.rank_probabilities(jc.Logit(utilities)), softmax(utilities)
    np.testing.assert_allclose(ranks[:, 0], first, rtol=1e-10)
    np.testing.assert_allclose(ranks[:, 1], first * (np.sum(first / (1 - first)) - first / (1 - first)), rtol=1e-10)
    np.testing.assert_allclose([ranks.sum(0), ranks.sum(1)], 1, atol=1e-11)


def test_the_top_ranks_of_any_model_need_no_table():
    utilities = np.random.default_rng(0).normal(size=60)
    top = jc.rank_probabilities(jc.GEV(utilities, jax.nn.logsumexp), top=3)
    np.testing.assert_allclose(top, jc.rank_probabilities(jc.Logit(utilities))[:, :3], atol=1e-11)


@pytest.mark.parametrize(("build", "n"), [(jc.Logit, 4), (jc.Logit, 20), (independent_probit, 6), (nested, 12)])
def test_utilities_any_distance_apart(build, n):
    utilities = np.r_[1e9, np.zeros(n - 2), -1e12]
    ranks = jc.rank_probabilities(build(utilities))
    middle = jc.rank_probabilities(build(np.zeros(n)), available=np.abs(utilities) < 1)
    np.testing.assert_allclose([ranks[0, 0], ranks[-1, -1]], 1, atol=1e-11)
    np.testing.assert_allclose(ranks[1:-1, 1:-1], middle[1:-1, :-2], atol=1e-11)


def test_under_jit_a_wide_spread_needs_a_bound():
    model = jc.Logit(np.linspace(0, 100, 20))
    assert np.isnan(jax.jit(jc.rank_probabilities)(model)).all()
    bounded = jax.jit(lambda model: jc.rank_probabilities(model, max_spread=100))(model)
    np.testing.assert_allclose(bounded, jc.rank_probabilities(model), atol=1e-13)


@pytest.mark.parametrize(("build", "n"), [(jc.Logit, 6), (jc.Logit, 40), (independent_probit, 9), (nested, 15)])
def test_gradients_and_float32(build, n):
    rng = np.random.default_rng(n)
    utilities, weights, offered = 6 * rng.normal(size=n), rng.normal(size=(n, n)), np.arange(n) != 2

    def value(utilities):
        return jnp.sum(jc.rank_probabilities(build(utilities), available=offered) * weights.astype(np.float32))

    assert_gradient_matches(jax.jit(value), utilities)
    with jax.enable_x64(False):
        single, gradient = jc.rank_probabilities(build(utilities)), jax.grad(value)(utilities.astype(np.float32))
    chex.assert_type(single, np.float32)
    np.testing.assert_allclose(single, jc.rank_probabilities(build(utilities)), atol=2e-5)
    np.testing.assert_allclose(gradient, jax.grad(value)(utilities), atol=2e-4)


def test_gradient_in_the_scales_of_many_nested_alternatives():
    rng = np.random.default_rng(0)
    weights = rng.normal(size=(12, 12))
    value = jax.jit(lambda model: jnp.sum(jc.rank_probabilities(model) * weights))
    assert_gradient_matches(value, nested(rng.normal(size=12), (0.3, 0.9, 0.6)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: jc.rank_probabilities(jc.Logit(np.zeros(40)), method="subsets"), "top="),
        (lambda: jc.rank_probabilities(jc.Logit(np.zeros(18, np.float32)), method="subsets"), "float32"),
        (lambda: jc.rank_probabilities(jc.Logit(np.zeros(10**4))), "up to 2,000"),
        (lambda: jc.rank_probabilities(nested(np.zeros(300))), "subsets of 300"),
        (lambda: jc.rank_probabilities(jc.Probit(np.zeros(70), np.eye(69))), "up to 64"),
        (lambda: jc.best_choice_table(jc.Logit(np.zeros((10**4, 14)))), "split the batch"),
        (lambda: jc.rank_probabilities(np.zeros(3)), "must be a choice model"),
    ],
)
def test_sizes_past_a_limit_are_refused(call, message):
    with pytest.raises(jc.InputError, match=message):
        call()


@given(seed=SEEDS, sparsity=st.sampled_from([1, 60]))
def test_a_rationalization_reproduces_its_table(seed, sparsity):
    table = Electorate.random(5, seed, sparsity).table()
    found = jc.rationalize(jc.ChoiceTable(table))
    assert found.rationalizable
    chances = {
        tuple(np.argsort(tiers)): chance for tiers, chance in zip(found.rankings, found.probabilities, strict=True)
    }
    np.testing.assert_allclose(Electorate(5, lambda order: chances.get(tuple(order), 0)).table(), table, atol=1e-12)


def test_a_regular_table_with_positive_ranks_can_still_be_irrational():
    table = Electorate.logit(np.zeros(4)).table()
    table[0b0101] += [-0.1, 0, 0.1, 0]
    model = jc.ChoiceTable(table)
    assert jc.rationalize(model).violations == [(0, (0, 2), pytest.approx(1 / 12 - 0.1))]
    assert jc.rationalize(model, tolerance=0.02).rationalizable
    for call in (
        jc.rank_probabilities,
        jc.expected_borda,
        jc.compare_rules,
        lambda model: jc.withdraw(model, [1, 0, 0, 0]),
    ):
        with pytest.raises(jc.InputError, match=r"alternative 0 is the best of \[0, 2\]"):
            call(model)
    both = jax.jit(jc.rank_probabilities)(jc.ChoiceTable(np.stack([table, Electorate.logit(np.zeros(4)).table()])))
    np.testing.assert_allclose(both, np.broadcast_to([[[np.nan]], [[0.25]]], (2, 4, 4)))


def test_reference_ranks(shared):
    cases = {case["name"]: case for case in json.loads((shared / "reference/ranks.json").read_text())}
    case = cases["nested_n30_scale005_and_1"]
    model = jc.NestedLogit(case["utilities"], case["nests"], case["scales"])
    np.testing.assert_allclose(jc.rank_probabilities(model), case["rank_probabilities"], atol=1e-12)


def test_irrational_members_may_average_to_a_rational_mixture():
    table = Electorate.logit(np.zeros(3)).table()
    tilt = np.outer(np.arange(8) == 7, [0.26, -0.13, -0.13])
    np.testing.assert_allclose(jc.rank_probabilities(jc.Mixture(jc.ChoiceTable([table + tilt, table - tilt]))), 1 / 3)


def test_jit_may_close_over_jax_arrays():
    scales, weights = jnp.array([0.5, 0.8]), jnp.array([1.0, 2])
    ranks = jax.jit(lambda v: jc.rank_probabilities(jc.Mixture(jc.NestedLogit(v, [[0, 1], [2]], scales), weights)))
    np.testing.assert_allclose(ranks(jnp.zeros((2, 3))).sum(0), 1)
