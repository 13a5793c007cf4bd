"""The SUN, the static Bayesian probit and the NumPyro distributions, against quadrature."""

import jax
import numpy as np
import numpyro
import pytest
from oracles import one_factor_cov, order_probability, orders
from scipy.stats import kstest, multivariate_normal, norm, skewnorm, truncnorm

import jaxchoice as jc

pytestmark = pytest.mark.usefixtures("quick_compilation")
KEY, RNG = jax.random.key(0), np.random.default_rng(1)
MEAN, COV = np.array([0.3, -0.2]), np.array([[2.0, 0.5], [0.5, 1.0]])
COVARIATES, CHOSEN, COUNTS = RNG.normal(size=(5, 2, 2)), np.array([1, 0, 1, 1, 0]), np.array([1, 2, 1, 1, 3])
BINARY = MEAN, COV, np.array([[1.5]]), jc.Observations.from_choices(COVARIATES, CHOSEN, counts=COUNTS)
GAPS = (COVARIATES[:, 1] - COVARIATES[:, 0]) * (2 * CHOSEN - 1)[:, None]
PLANE = np.stack(np.meshgrid(*[np.linspace(-8, 8, 161)] * 2), -1).reshape(-1, 2)
JOINT = multivariate_normal(MEAN, COV).pdf(PLANE) * np.exp(norm.logcdf(PLANE @ GAPS.T / 1.5**0.5) @ COUNTS)
LOG_EVIDENCE, MASS = np.log(JOINT.sum() * 0.01), JOINT / JOINT.sum()
EXACT_MEAN, EXACT_COV = MASS @ PLANE, np.cov(PLANE.T, aweights=MASS, bias=True)


def test_one_latent_dimension_is_the_skew_normal():
    sun, law = jc.SUN([1.0], [[4.0]], [[3 / 10**0.5]], [0.0], [[1.0]]), skewnorm(3, 1, 2)
    np.testing.assert_allclose(sun.log_prob(np.arange(-5.0, 8)[:, None]), law.logpdf(np.arange(-5.0, 8)), rtol=1e-9)
    assert kstest(sun.sample(KEY, 20_000)[:, 0], law.cdf).pvalue > 0.01
    with pytest.raises(jc.InputError, match="joint covariance"):
        jc.SUN([1.0], [[4.0]], [[1.2]], [0.0], [[1.0]]).sample(KEY, 1)


def test_the_sun_posterior_has_the_exact_density_and_evidence():
    sun, likely = jc.probit_sun(*BINARY), np.argsort(-MASS)[:600:60]
    np.testing.assert_allclose(sun.log_normaliser(), LOG_EVIDENCE, atol=2e-3)
    np.testing.assert_allclose(sun.log_prob(PLANE[likely]), np.log(JOINT[likely]) - LOG_EVIDENCE, atol=2e-3)


@pytest.mark.parametrize(
    ("method", "atol"), [(jc.ExactSUN(40_000), 0.01), (jc.EP(), 0.04), (jc.VariationalBayes(40_000), 0.15)]
)
def test_posteriors_against_quadrature(method, atol):
    result = jc.bayesian_probit(*BINARY, method, KEY)
    np.testing.assert_allclose(result.mean, EXACT_MEAN, atol=atol)
    if isinstance(method, jc.VariationalBayes):
        assert (np.diag(EXACT_COV) / 2 < np.diag(result.cov)).all()
        assert (np.diag(result.cov) < np.diag(EXACT_COV)).all()
    else:
        np.testing.assert_allclose(result.cov, EXACT_COV, atol=atol)
    noise = 4 / len(result.draws) ** 0.5
    np.testing.assert_allclose(result.draws.mean(0), result.mean, atol=noise)
    np.testing.assert_allclose(np.cov(result.draws.T), result.cov, atol=noise)
    gap = LOG_EVIDENCE - result.log_likelihood
    assert 0 < gap < 0.5 if isinstance(method, jc.VariationalBayes) else abs(gap) < atol
    predicted = result.choice_model(COVARIATES[0]).choice_probabilities()[1]
    np.testing.assert_allclose(predicted, MASS @ norm.cdf(PLANE @ GAPS[0] / 1.5**0.5), atol=atol / 2)


def test_variational_bayes_is_the_fixed_point_of_coordinate_ascent():
    rows = GAPS.repeat(COUNTS, 0)
    precision, centre = np.linalg.inv(rows @ COV @ rows.T + 1.5 * np.eye(len(rows))), rows @ MEAN
    (latent, location), sd = np.ones((2, len(rows))), np.diag(precision) ** -0.5
    for i in np.tile(np.arange(len(rows)), 300):
        location[i] = latent[i] - sd[i] ** 2 * precision[i] @ (latent - centre)
        latent[i] = location[i] + sd[i] * norm.pdf(location[i] / sd[i]) / norm.cdf(location[i] / sd[i])
    factors, gain = truncnorm(-location / sd, 60, location, sd), COV @ rows.T @ precision
    expected = multivariate_normal(centre, np.linalg.inv(precision)).logpdf(latent) - np.sum(factors.var() / sd**2) / 2
    result = jc.bayesian_probit(*BINARY, jc.VariationalBayes())
    np.testing.assert_allclose(result.mean, MEAN + gain @ (latent - centre), atol=1e-4)
    np.testing.assert_allclose(result.cov, COV - gain @ rows @ COV + gain * factors.var() @ gain.T, atol=1e-4)
    entropy = np.sum(-norm.logpdf(latent, location, sd) + factors.var() / sd**2 / 2 + norm.logcdf(location / sd))
    np.testing.assert_allclose(result.log_likelihood, expected + entropy, atol=1e-4)


def test_more_coefficients_than_cases():
    tiers = [[0, 1, 2], [1, 0, 1], [0, -1, 1], [1, 0, 0]]
    problem = np.zeros(60), np.eye(60), np.eye(3), jc.Observations.from_rankings(RNG.normal(size=(4, 3, 60)), tiers)
    exact = jc.bayesian_probit(*problem, jc.ExactSUN(40_000), KEY)
    assert (exact.route, round(float(exact.ess))) == ("accept-reject", 40_000)
    for method in (jc.VariationalBayes(), jc.EP()):
        result = jc.bayesian_probit(*problem, method)
        np.testing.assert_allclose([result.mean, result.sd], [exact.mean, exact.sd], atol=0.025)


def test_many_cases_take_the_weighted_route():
    observations = jc.Observations.from_choices(COVARIATES, CHOSEN, counts=100 * COUNTS)
    result = jc.bayesian_probit(*BINARY[:3], observations, jc.ExactSUN(), KEY)
    assert result.route == "EP-guided importance sampling"
    assert result.ess > 4000
    plane = result.mean + PLANE * result.sd
    log_joint = multivariate_normal(MEAN, COV).logpdf(plane) + norm.logcdf(plane @ GAPS.T / 1.5**0.5) @ (100 * COUNTS)
    np.testing.assert_allclose(jax.nn.softmax(log_joint) @ PLANE, 0, atol=0.05)


def test_nuts_finds_the_exact_posterior():
    def model():
        coefficients = numpyro.sample("beta", numpyro.distributions.MultivariateNormal(MEAN, COV))
        utilities = COVARIATES.repeat(COUNTS, 0) @ coefficients
        numpyro.sample("chosen", jc.numpyro.MultinomialProbit(utilities, BINARY[2]), obs=CHOSEN.repeat(COUNTS))

    chain = numpyro.infer.MCMC(numpyro.infer.NUTS(model), num_warmup=500, num_samples=10_000, progress_bar=False)
    chain.run(KEY)
    draws = chain.get_samples()["beta"]
    np.testing.assert_allclose(draws.mean(0), EXACT_MEAN, atol=0.03)
    np.testing.assert_allclose(np.cov(draws.T), EXACT_COV, atol=0.03)


def test_ranking_and_choice_distributions():
    utilities, sd, loading = RNG.normal(size=4), RNG.uniform(0.8, 1.2, 4), 0.5 * RNG.normal(size=4)
    law = jc.numpyro.ProbitRanking(utilities, one_factor_cov(sd, loading), top=2)
    tiers = np.array([[0, 1, 2, 2], [1, 0, 1, 2], [0, -1, 1, 1]])
    want = [order_probability(utilities, sd, loading, orders(row)) for row in tiers]
    np.testing.assert_allclose(np.exp(law.log_prob(tiers)), want, rtol=3e-3)
    np.testing.assert_allclose((law.sample(KEY, (200, 500)) == tiers[0]).all(-1).mean(), want[0], atol=5e-3)
    choice = jc.numpyro.MultinomialProbit(utilities, law.cov, available=[1, 0, 1, 1])
    np.testing.assert_allclose(np.exp(choice.log_prob(np.arange(2))), [want[2], 0], atol=1e-6)
    np.testing.assert_allclose((choice.sample(KEY, (100_000,)) == 0).mean(), want[2], atol=5e-3)


def test_the_sun_as_a_prior_in_nuts():
    law = jc.numpyro.SUN([1.0], [[4.0]], [[3 / 10**0.5]], [0.0], [[1.0]])
    chain = numpyro.infer.MCMC(
        numpyro.infer.NUTS(lambda: numpyro.sample("x", law)), num_warmup=300, num_samples=5000, progress_bar=False
    )
    chain.run(KEY)
    assert float(chain.get_samples()["x"].mean()) == pytest.approx(skewnorm(3, 1, 2).mean(), abs=0.12)
    assert law.sample(KEY, (3, 2)).shape == (3, 2, 1)
