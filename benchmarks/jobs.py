"""The jobs of `product.py`. Each makes its data with NumPy, and returns the call to time and a measure of its result.

"z" is the root mean square of the errors against the simulated truth, in reported standard deviations: about 1 is
right. "sum" is how far probabilities are from adding up.
"""

from functools import partial

import numpy as np
import pandas as pd

import jaxchoice as jc

MODES = np.array(["air", "bus", "car", "rail"])
FORMULA = "chosen ~ cost + time | income"
TRUTH = {"cost": -1.0, "time": -0.5, "income:bus": 0.4, "income:car": 0.0, "income:rail": -0.3}
OPTIONS = {
    "nested": {"nests": {"public": ["bus", "rail"]}},
    "cross_nested": {"nests": {"public": ["bus", "rail"], "road": ["bus", "car"]}, "fixed": {"alpha:bus:public": 0.5}},
    "mixed": {"random": {"time": "normal"}},
}


def z_score(estimate, sd, truth):
    return "z", np.sqrt(np.mean(np.square((estimate - truth) / sd)))


def sum_error(probabilities):
    return "sum", np.abs(np.sum(np.asarray(probabilities), -1) - 1).max()


def key():
    import jax

    return jax.random.key(0)


def series(n_periods, per_period, n=4, p=12):
    """A dynamic probit, observations from it, and its true path."""
    rng, path = np.random.default_rng(n_periods), np.zeros((n_periods, p))
    state, period = rng.normal(size=p), np.repeat(np.arange(n_periods), rng.poisson(per_period, n_periods))
    for t in range(n_periods):
        path[t] = state = 0.9 * state + np.sqrt(0.2) * rng.normal(size=p)
    covariates = rng.uniform(-0.5, 0.5, (len(period), n, p))
    chosen = np.argmax(np.einsum("cjp,cp->cj", covariates, path[period]) + rng.normal(size=(len(period), n)), 1)
    model = jc.DynamicProbit(np.zeros(p), np.eye(p), 0.9 * np.eye(p), 0.2 * np.eye(p), np.eye(n))
    return model, jc.Observations.from_choices(covariates, chosen, period=period, n_periods=n_periods), path


def trips(cases, model="logit", n_periods=12):
    """A long table from `model`, with eight cases a person. A nested model's data are a logit's."""
    rng = np.random.default_rng(cases)
    (cost, time), income = rng.normal(size=(2, cases, 4)), rng.normal(size=(cases, 1))
    errors = rng.normal(size=cost.shape) if "probit" in model else rng.gumbel(size=cost.shape)
    case = np.arange(cases)[:, None]
    tastes = TRUTH["time"] + (model == "mixed") * 0.7 * rng.normal(size=cases)[case // 8]
    utility = TRUTH["cost"] * cost + tastes * time + income * [0, *list(TRUTH.values())[2:]] + errors
    columns = {"case": case, "alt": MODES, "person": case // 8, "month": case * n_periods // cases}
    columns |= {"chosen": 1 * (utility == utility.max(1, keepdims=True)), "cost": cost, "time": time, "income": income}
    return pd.DataFrame({name: np.broadcast_to(part, cost.shape).ravel() for name, part in columns.items()}).round(4)


def fit_error(model, params, bse):
    # A static probit's first difference has variance 1, where the simulated one has 2.
    truth = pd.Series(TRUTH) / (np.sqrt(2) if model == "probit" else 1)
    return z_score(pd.Series(params)[truth.index], pd.Series(bse)[truth.index], truth)


def inference(task, n_periods, per_period):
    model, observations, path = series(n_periods, per_period)
    samplers = {"adf": jc.ADF, "particles": jc.ParticleFilter, "exact": jc.ExactSUN}

    def run():
        if task in samplers:
            return jc.filter(model, observations, samplers[task](), key())
        result = getattr(jc, task)(model, observations)
        return result.smoothed if task == "learn" else result

    return run, lambda result: z_score(result.mean, result.sd, path)


def ranks(kind, n, people=None):
    rng = np.random.default_rng(n)
    utilities, loadings = rng.normal(size=n if people is None else (people, n)), rng.normal(size=(n, 3))
    models = {
        "logit": lambda: jc.Logit(utilities),
        "mixture": lambda: jc.Mixture(jc.Logit(utilities)),
        "nested": lambda: jc.NestedLogit(utilities, np.arange(n).reshape(5, -1), np.full(5, 0.4)),
        "independent probit": lambda: jc.Probit(utilities, np.eye(n)),
        "probit": lambda: jc.Probit(utilities, np.eye(n) + loadings @ loadings.T / 3),
    }
    return partial(jc.rank_probabilities, models[kind]()), lambda result: sum_error(result.mT)


def collective(task, people, voters=None):
    model = jc.Mixture(jc.Logit(np.random.default_rng(1).normal(size=(people, 8))))
    if task == "rules":
        return partial(jc.compare_rules, model), lambda outcomes: sum_error([each.wins for each in outcomes.values()])
    if task == "election":
        return lambda: jc.election(model, "borda", voters, key()), lambda result: sum_error(result.wins)
    return partial(jc.ration, model, np.linspace(0.05, 0.25, 8)), lambda result: sum_error(result.shares)


def fitted(model, frame):
    roles = {"dynamic_probit": {"time": "month"}, "mixed": {"person": "person"}}.get(model, {})
    return jc.fit(FORMULA, jc.ChoiceData.from_long(frame, **roles), model, **OPTIONS.get(model, {}))


def estimation(model, cases):
    return partial(fitted, model, trips(cases, model)), lambda fit: fit_error(model, fit.params, fit.bse)


def use(task, model, cases):
    fit, data = fitted(model, trips(2000, model)), jc.ChoiceData.from_long(trips(cases, model))
    tasks = {
        "predict": (lambda: fit.predict(data), sum_error),
        "ranks": (lambda: fit.rank_probabilities(data), sum_error),
        "shares": (lambda: fit.shares(data)["estimate"], sum_error),
        "vote": (lambda: fit.vote(data)["wins"].unstack(), sum_error),
    }
    return tasks[task]


def update(cases):
    frame = trips(cases, "dynamic_probit")
    fit, later = fitted("dynamic_probit", frame[frame.month < 11]), frame[frame.month == 11]
    data = jc.ChoiceData.from_long(later, time="month")
    return lambda: fit.update(data), lambda new: fit_error("dynamic_probit", new.params, new.bse)


ARRAYS = {
    "`filter`, 30 periods of 12": (inference, "filter", 30, 12),
    "`filter`, 50 periods of 20,000": (inference, "filter", 50, 20_000),
    "`smooth`, 60 periods of 80": (inference, "smooth", 60, 80),
    "`learn`, 12 periods of 20": (inference, "learn", 12, 20),
    "`learn`, 24 periods of 2,000": (inference, "learn", 24, 2000),
    "`ADF`, 20 periods of 10": (inference, "adf", 20, 10),
    "`ParticleFilter`, 20 periods of 10": (inference, "particles", 20, 10),
    "`ExactSUN`, 20 periods of 10": (inference, "exact", 20, 10),
    "Ranks of a logit of 5": (ranks, "logit", 5),
    "Ranks of a logit of 1,000": (ranks, "logit", 1000),
    "Mean ranks of a million logits of 8": (ranks, "mixture", 8, 10**6),
    "Ranks of a nested logit of 100": (ranks, "nested", 100),
    "Ranks of an independent probit of 1,000": (ranks, "independent probit", 1000),
    "Ranks of a correlated probit of 30": (ranks, "probit", 30),
    "`compare_rules`, 10,000 people, 8 candidates": (collective, "rules", 10_000),
    "`election` among them, 100 voters": (collective, "election", 10_000, 100),
    "`election` among them, a million voters": (collective, "election", 10_000, 10**6),
    "`ration` among them": (collective, "ration", 10_000),
}
_FITS = {
    "logit": (500, 10**6),
    "nested": (500, 100_000),
    "cross_nested": (20_000,),
    "mixed": (500, 20_000),
    "probit": (500, 50_000),
    "dynamic_probit": (500, 50_000),
}
_USES = [
    ("predict", "logit", 200_000),
    ("predict", "mixed", 5000),
    ("predict", "dynamic_probit", 50_000),
    ("ranks", "logit", 200_000),
    ("ranks", "probit", 50_000),
    ("shares", "mixed", 5000),
    ("vote", "logit", 5000),
]
TABLES = {
    **{f"`fit`, {model}, {size:,} cases": (estimation, model, size) for model in _FITS for size in _FITS[model]},
    **{f"{task.capitalize()}, {model}, {size:,} cases": (use, task, model, size) for task, model, size in _USES},
    "`update` with the last month of 12,000 cases": (update, 12_000),
}
