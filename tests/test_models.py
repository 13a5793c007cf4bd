import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.nn import logsumexp
from oracles import Electorate, assert_gradient_matches
from samples import covariance

import jaxchoice as jc

pytestmark = pytest.mark.usefixtures("quick_compilation")
RNG = np.random.default_rng(0)
UTILITIES, SCALES, NESTS = RNG.normal(size=4), np.array([0.4, 0.8]), [[0, 2], [3, 1]]
ALLOCATION = np.array([[1, 0], [0.3, 0.7], [0.5, 0.5], [0, 1]])
OWN_SETS = np.array([[1, 1, 1, 1], [1, 0, 1, 1], [0, 1, 1, 0]], bool)
FAMILIES = {
    "logit": jc.Logit(UTILITIES),
    "nested": jc.NestedLogit(UTILITIES, NESTS, SCALES),
    "cross-nested": jc.CrossNestedLogit(UTILITIES, ALLOCATION, np.array([0.3, 1.0])),
    "probit": jc.Probit(UTILITIES, covariance(RNG, 3)),
    "population": jc.Mixture(jc.NestedLogit(RNG.normal(size=(3, 4)), NESTS, SCALES), np.array([1.0, 2, 4]), OWN_SETS),
    "mixture of mixtures": jc.Mixture(jc.Mixture(jc.Logit(2 * RNG.normal(size=(2, 3, 4)))), np.array([1.0, 3])),
}


def nested_generator(v):
    return logsumexp(
        jnp.stack([scale * logsumexp(v[np.array(nest)] / scale) for nest, scale in zip(NESTS, SCALES, strict=True)])
    )


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("available", [None, [True, True, False, True]])
def test_sampled_rankings_have_the_computed_ranks(name, available):
    tiers = FAMILIES[name].sample_rankings(jax.random.key(0), 200_000, available)
    counted = (np.asarray(tiers)[..., None] == np.arange(4)).mean(0)
    np.testing.assert_allclose(jc.rank_probabilities(FAMILIES[name], available=available), counted, atol=5e-3)
    np.testing.assert_allclose(FAMILIES[name].choice_probabilities(available), counted[:, 0], atol=5e-3)
    last = (tiers == tiers.max(1, keepdims=True)).mean(0)
    np.testing.assert_allclose(jc.worst_choice_probabilities(FAMILIES[name], available), last, atol=5e-3)


def test_each_model_of_a_batch_draws_its_own_rankings():
    tiers = jc.Logit(np.zeros((2, 20))).sample_rankings(jax.random.key(0), 3)
    assert (np.sort(tiers) == np.arange(20)).all()
    assert (tiers[0] != tiers[1]).any()


def test_cross_nested_against_its_formula():
    terms = (ALLOCATION * np.exp(UTILITIES)[:, None]) ** (1 / SCALES)
    want = terms / terms.sum(0) @ terms.sum(0) ** SCALES / np.sum(terms.sum(0) ** SCALES)
    np.testing.assert_allclose(
        jc.CrossNestedLogit(UTILITIES + 1e4, ALLOCATION, SCALES).choice_probabilities(), want, rtol=1e-9
    )


@pytest.mark.parametrize(
    ("model", "same"),
    [
        (jc.GEV(UTILITIES, logsumexp), FAMILIES["logit"]),
        (jc.GEV(UTILITIES, nested_generator), FAMILIES["nested"]),
        (jc.NestedLogit(UTILITIES, NESTS, [1, 1]), FAMILIES["logit"]),
        (jc.ChoiceFunction(lambda on: on * np.exp(UTILITIES) / (on @ np.exp(UTILITIES)), 4), FAMILIES["logit"]),
        (jc.ChoiceTable(Electorate.logit(UTILITIES).table()), FAMILIES["logit"]),
    ],
)
def test_special_cases_agree(model, same):
    np.testing.assert_allclose(jc.best_choice_table(model), jc.best_choice_table(same), atol=1e-14)
    np.testing.assert_allclose(jc.rank_probabilities(model), jc.rank_probabilities(same), atol=1e-14)
    np.testing.assert_allclose(jc.pairwise_majorities(model), jc.pairwise_majorities(same), atol=1e-14)


def test_batches_of_models_availability_and_weights_broadcast():
    utilities, weights = RNG.normal(size=(2, 5, 4)), RNG.uniform(size=(2, 5))
    together = jc.rank_probabilities(jc.Mixture(jc.Logit(utilities), weights), available=OWN_SETS[:, None])
    for k, offered in enumerate(OWN_SETS):
        for j in range(2):
            want = np.average([Electorate.logit(row).ranks(offered) for row in utilities[j]], 0, weights[j])
            np.testing.assert_allclose(together[k, j], want, atol=1e-14)


def test_masked_values_and_empty_nests_keep_derivatives_finite():
    first = jax.grad(lambda v: jnp.log(jc.Logit(v).choice_probabilities([True, True, False])[0]))
    np.testing.assert_allclose(first(np.array([0, 2, np.nan])), [0.880797, -0.880797, 0], atol=1e-6)

    def within_one_nest(scales):
        return jc.NestedLogit([0, np.nan, 1, np.nan], NESTS, scales).choice_probabilities([1, 0, 1, 0])[2]

    assert within_one_nest(SCALES) == pytest.approx(1 / (1 + np.exp(-1 / 0.4)))
    assert np.isfinite(jax.hessian(within_one_nest)(SCALES)).all()


@pytest.mark.parametrize(
    "model",
    [
        FAMILIES["nested"],
        jc.CrossNestedLogit(UTILITIES, 0.1 + ALLOCATION, SCALES),
        jc.GEV(UTILITIES, nested_generator),
        jc.Mixture(jc.Logit(RNG.normal(size=(3, 4))), np.array([1.0, 2, 4])),
    ],
)
def test_gradients(model):
    @jax.jit
    def value(model):
        results = (
            jc.rank_probabilities(model),
            jc.block_marschak(model),
            jc.expected_borda(model, available=[1, 1, 0, 1]),
        )
        return sum(jnp.sin(5 * result).sum() for result in results)

    assert_gradient_matches(value, model)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (jc.Logit([1.0]), "at least 2"),
        (jc.Logit([0, np.nan]), r"utilities\[1\]"),
        (jc.NestedLogit(UTILITIES, [[0, 1], [1, 2, 3]], SCALES), "alternative 1 is in 2 nests"),
        (jc.NestedLogit(UTILITIES, [[0, 1], [2, 4]], SCALES), "nests hold 4"),
        (jc.NestedLogit(UTILITIES, NESTS, [0.5, 1.6]), r"scales\[1\]"),
        (jc.NestedLogit(UTILITIES, NESTS, 0.5), "one for each nest"),
        (jc.CrossNestedLogit(UTILITIES, ALLOCATION * [1, 0], SCALES), r"allocation\[3\]"),
        (jc.GEV(UTILITIES, lambda v: 2 * logsumexp(v)), "do not sum to 1"),
        (jc.ChoiceTable(np.ones((5, 2))), "every subset"),
        (jc.ChoiceTable([[0, 0], [1, 0], [0, 1], [0.5, 0.6]]), r"table\[3\]"),
        (jc.Mixture(jc.Logit(UTILITIES)), "last batch axis"),
        (jc.Mixture(jc.Logit(np.eye(2)), [1, -1]), r"weights\[1\]"),
        (jc.Mixture(jc.Logit(np.eye(2)), [1, 1, 1]), "weights must end"),
    ],
)
def test_bad_models(model, message):
    with pytest.raises(jc.InputError, match=message):
        model.choice_probabilities()


def test_best_choices_alone_cannot_draw_rankings():
    with pytest.raises(jc.InputError, match="do not determine"):
        jc.GEV(UTILITIES, logsumexp).sample_rankings(jax.random.key(0), 1)
