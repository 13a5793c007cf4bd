from functools import reduce
from itertools import permutations

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from oracles import Electorate, assert_gradient_matches
from scipy.stats import norm

import jaxchoice as jc

pytestmark = pytest.mark.usefixtures("quick_compilation")
KEY = jax.random.key(0)
POINTS = {
    "plurality": [1, 0, 0, 0],
    "borda": [4, 3, 2, 1],
    "borda-2": [2, 1, 0, 0],
    "approval-2": [1, 1, 0, 0],
    "antiplurality": [1, 1, 1, 0],
    (5, 2, 1): [5, 2, 1, 0],
}
CLOSE_RACE = np.array([0.1, 0, 0.05, -0.3])


def runoff_by_lots(people, two_rounds):
    """Every order of lots in every round, one by one."""

    def winners(field, first_shares=None):
        if field.sum() == 1:
            return 1.0 * field
        shares = people.choices(field) if first_shares is None or field.sum() == 2 else first_shares
        last = np.flatnonzero(field & np.isclose(shares, shares[field].min(), rtol=0, atol=1e-12))
        return np.mean([winners(field & (np.arange(people.n) != j), shares if two_rounds else None) for j in last], 0)

    return winners(np.ones(people.n, bool))


@given(seed=st.integers(0, 10**6), few_voters=st.booleans())
def test_every_rule_against_enumeration(seed, few_voters):
    """Few voters make exact ties common."""
    ballots = [tuple(np.random.default_rng([seed, voter]).permutation(4)) for voter in range(6)]
    people = Electorate(4, lambda order: ballots.count(tuple(order))) if few_voters else Electorate.random(4, seed)
    model = jc.ChoiceTable(people.table())
    outcomes = jc.compare_rules(model, [*POINTS, "condorcet", "copeland", "two-round", "instant-runoff"])
    for outcome, points in zip(outcomes.values(), POINTS.values(), strict=False):
        scores = people.ranks() @ points
        best = np.isclose(scores, scores.max(), rtol=0, atol=1e-12)
        np.testing.assert_allclose(outcome, [scores, best / best.sum()], atol=1e-12)
    beats = np.tensordot(people.chances, people.places[:, :, None] < people.places[:, None], 1)
    np.testing.assert_allclose(jc.pairwise_majorities(model), beats, atol=1e-14)
    copeland = (np.sign((beats - beats.T).round(12)).sum(1) + 3) / 2
    np.testing.assert_array_equal([jc.copeland_scores(model), outcomes["copeland"].scores], [copeland] * 2)
    np.testing.assert_array_equal(outcomes["condorcet"].wins, copeland == 3)
    assert jc.condorcet_winner(model) == (copeland.argmax() if copeland.max() == 3 else -1)
    np.testing.assert_allclose(outcomes["two-round"].wins, runoff_by_lots(people, True), atol=1e-12)
    np.testing.assert_allclose(outcomes["instant-runoff"].wins, runoff_by_lots(people, False), atol=1e-12)


def test_the_centre_is_squeezed_out():
    voters = jc.Mixture(jc.Logit(4.0 * np.array([[2, 1, 0], [0.5, 2, 0], [0, 1, 2]])), np.array([0.36, 0.24, 0.4]))
    winners = {rule: outcome.wins.argmax() for rule, outcome in jc.compare_rules(voters).items()}
    assert (winners["plurality"], winners["condorcet"], winners["instant-runoff"]) == (2, 1, 0)


def test_batches_availability_and_jit():
    utilities, offered = np.random.default_rng(0).normal(size=(6, 5)), np.array([True, False, True, True, True])
    batched = jax.jit(lambda v: jc.compare_rules(jc.Logit(v), available=offered))(utilities)
    for rule, outcome in jc.compare_rules(jc.Logit(utilities[:, offered])).items():
        np.testing.assert_allclose(np.array(batched[rule]), np.insert(outcome, 1, 0, -1), atol=1e-12)


def test_equal_candidates_share_a_runoff():
    np.testing.assert_allclose([jc.instant_runoff(jc.Logit(np.zeros(9))), jc.two_round(jc.Logit(np.zeros(9)))], 1 / 9)


@pytest.mark.parametrize("rule", ["plurality", "borda", (5, 2, 1)])
@pytest.mark.parametrize("utilities", [CLOSE_RACE, np.zeros(4)])
def test_totals_are_repeated_convolutions(rule, utilities):
    one = [np.bincount(POINTS[rule], row) for row in Electorate.logit(utilities).ranks()]
    want = [reduce(np.convolve, [row] * 25) for row in one]
    np.testing.assert_allclose(jc.total_points(jc.Logit(utilities), rule, 25), want, atol=1e-14)


def test_totals_of_many_voters_and_their_gradient():
    totals = jc.total_points(jc.Logit(CLOSE_RACE), "borda", 100_000)
    np.testing.assert_allclose(totals @ np.arange(400_001), 1e5 * jc.expected_borda(jc.Logit(CLOSE_RACE)), rtol=1e-9)
    assert_gradient_matches(lambda v: jc.total_points(jc.Logit(v), "borda", 9)[0, 25], CLOSE_RACE)


@pytest.mark.parametrize("n_voters", [4, 51, 400])
@pytest.mark.parametrize(
    ("rule", "points"),
    [(rule, POINTS[rule]) for rule in ("plurality", "antiplurality", "borda", "approval-2")] + [("borda", [3, 2, 1])],
)
def test_elections_against_direct_simulation(rule, points, n_voters):
    n, rng = len(points), np.random.default_rng(0)
    people = Electorate.logit(CLOSE_RACE[:n])
    totals = rng.multinomial(n_voters, people.chances, 200_000) @ np.array(points)[people.places]
    best = totals == totals.max(1, keepdims=True)
    result = jc.election(jc.Logit(CLOSE_RACE), rule, n_voters, KEY, np.arange(4) < n)
    miss = np.abs(result.wins[:n] - (best / best.sum(1, keepdims=True)).mean(0))
    assert (miss <= 5 * result.standard_error[:n] + result.approximation_error + 1e-4).all()
    assert miss.max() < 0.01
    assert float(result.ties) == pytest.approx((best.sum(1) > 1).mean(), abs=0.01)


def test_tables_determine_some_elections_only():
    model = jc.ChoiceTable(Electorate.logit(CLOSE_RACE).table())
    for rule, offered in (("plurality", None), ("antiplurality", None), ("borda", [1, 1, 0, 1])):
        got, want = (jc.election(each, rule, 30, KEY, offered).wins for each in (model, jc.Logit(CLOSE_RACE)))
        np.testing.assert_allclose(got, want, atol=0.01)
    with pytest.raises(jc.InputError, match="do not determine"):
        jc.election(model, "borda", 30, KEY)


def test_uncertainty_does_not_average_out_over_voters():
    gaps = norm.ppf((np.arange(1000) + 0.5) / 1000, 0.05, 0.1)
    draws = jc.Logit(np.column_stack([gaps, 0 * gaps]))
    assert float(jc.election(draws, "plurality", 10_001, KEY).wins.mean(0)[0]) == pytest.approx(0.69, abs=0.007)
    assert float(jc.election(jc.Mixture(draws), "plurality", 10_001, KEY).wins[0]) == pytest.approx(0.99, abs=0.007)


def test_fractional_points_keep_their_ties():
    orders = list(permutations(range(4)))
    totals = np.array([12, 6, 4, 3])[np.argsort(orders)]
    totals = (totals[:, None, None] + totals[:, None] + totals).reshape(-1, 4)
    want = ((totals == totals.max(1, keepdims=True)).sum(1) > 1).mean()
    assert float(jc.election(jc.Logit(np.zeros(4)), [1, 1 / 2, 1 / 3, 1 / 4], 3, KEY).ties) == pytest.approx(
        want, abs=0.005
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: jc.expected_points(model, "dowdall"), "no positional rule"),
        (lambda model: jc.expected_points(model, "approval-9"), "from 1 to 4"),
        (lambda model: jc.total_points(model, [1, 0.5], 3), "whole points"),
        (lambda model: jc.total_points(model, "borda", 10**9), "too many"),
        (lambda model: jc.election(model, "borda", 0, KEY), "n_voters"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(jc.InputError, match=message):
        call(jc.Logit(CLOSE_RACE))


def test_favourites_who_rarely_differ_are_not_left_to_the_limit():
    np.testing.assert_allclose(
        jc.election(jc.Logit([13.0, 12, 0, 0]), "approval-2", 201, KEY).wins, [0.5, 0.5, 0, 0], atol=0.01
    )


@pytest.mark.parametrize("rule", ["antiplurality", "borda", "approval-2"])
def test_voters_score_their_own_choice_sets(rule):
    people, own = jc.Logit([[2.0, 0, 0], [0, 0, 2]]), np.array([[1, 1, 0], [0, 1, 1]])
    np.testing.assert_allclose(
        jc.expected_points(jc.Mixture(people, available=own), rule), jc.expected_points(people, rule, own).mean(0)
    )


def test_rounding_makes_no_ties_and_sampling_noise_breaks_none():
    assert jc.compare_rules(jc.Logit(np.linspace(3, -3, 30)), ["antiplurality"])["antiplurality"].wins[0] == 1
    equals = jc.Probit(np.zeros(5), np.eye(5) + 0.5)
    np.testing.assert_allclose(jc.compare_rules(equals, ["plurality"], points=2**14)["plurality"].wins, 0.2)
