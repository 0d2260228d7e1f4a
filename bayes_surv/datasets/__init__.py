"""Example tables. Each function's docstring credits its source."""

from pathlib import Path

import pandas as pd

from ..core.errors import one_of

__all__ = [
    "NAMES",
    "OVER_TIME",
    "billing",
    "bladder",
    "bmt",
    "colon",
    "diabetic",
    "path",
    "shelter",
    "subscription_prices",
    "subscription_usage",
    "subscriptions",
    "trials",
]

NAMES = ("billing", "bladder", "bmt", "colon", "diabetic", "shelter", "subscriptions", "trials")
#: The tables of dated changes, which go with one of subjects.
OVER_TIME = ("subscription_prices", "subscription_usage")
_PLANS = ["basic", "plus", "premium"]
_USAGE = ["daily", "weekly", "rare"]


def path(name: str) -> Path:
    """Return the CSV file behind the table `name`, one of `NAMES` or `OVER_TIME`."""
    return Path(__file__).with_name(f"{one_of('data set', name, NAMES + OVER_TIME)}.csv")


def billing() -> pd.DataFrame:
    """Return 4,000 SIMULATED subscriptions, as a billing system exported them on 2025-12-31.

    Returns
    -------
    pandas.DataFrame
        `id`, `channel`, `plan`, `interval` (month, year), the `amount` for each interval, and the
        dates `created`, `trial_end`, `canceled_at` and `ended_at`.

    Notes
    -----
    `models/make_billing.py` draws them. A subscription ends at a renewal, after up to 90 days'
    notice, or 7 to 21 days after one whose payment failed. The monthly hazard is 0.045, half that
    on yearly terms, and 1.5 times that from adverts. It is 1.7 times as high in January, and each
    month has a shock with an SD of 8%. Signups grow by about 28% a year, and peak in January.
    """
    table = _read("billing", channel=["search", "adverts"])
    return _with_dates(table, "created", "trial_end", "canceled_at", "ended_at")


def bladder() -> pd.DataFrame:
    """Return 118 patients of a trial in bladder cancer, with a row up to each recurrence.

    Returns
    -------
    pandas.DataFrame
        `id`, `treatment` (placebo, pyridoxine, thiotepa), the number of `tumours` at the start
        (8: eight or more) and the `size` of the largest (cm). A row runs from `start` to `stop`, in
        months, and may end in a `recurrence` or in `death` of any cause.

    Notes
    -----
    From Andrews and Herzberg (1985), *Data: A Collection of Problems from Many Fields for the
    Student and Research Worker*, by way of `bladder1` in the R package survival. The values are the
    source's. Two patients have no follow-up, and one of them died at time 0.
    """
    return _read("bladder", treatment=["placebo", "pyridoxine", "thiotepa"])


def bmt() -> pd.DataFrame:
    """Return 137 bone marrow transplants for leukaemia in 4 hospitals (semi-competing risks).

    Returns
    -------
    pandas.DataFrame
        `id`, `hospital`, `disease` (ALL, AML low risk, AML high risk), `age` and `donor_age`
        (years), `sex`, `donor_sex`, `cmv` and `donor_cmv` (1: positive for cytomegalovirus),
        `wait_days` (waiting time to transplant), `fab` (1: AML of FAB grade 4 or 5),
        `methotrexate` (1: given), `relapse_days`, `relapse`, `death_days`, `death`.

    Notes
    -----
    From Klein and Moeschberger (1997), *Survival Analysis: Techniques for Censored and Truncated
    Data*, section 1.3, by way of the R package KMsurv. The values are the source's.

    The source is inconsistent for patient 38, who has no relapse but whose disease-free time ends
    on day 332, before death on day 350. That reads here as relapse follow-up that stops early.
    `methotrexate` is the same for all patients of a hospital.
    """
    return _read("bmt", disease=["ALL", "AML low risk", "AML high risk"])


def colon() -> pd.DataFrame:
    """Return 929 patients of a trial of adjuvant therapy for colon cancer (semi-competing risks).

    Returns
    -------
    pandas.DataFrame
        `id`, `rx` (Obs, Lev, Lev+5FU: observation, levamisole, levamisole and fluorouracil),
        `sex` (1: male), `age` (years), `obstruct`, `perfor`, `adhere` (1: the tumour obstructs,
        perforates, adheres), `extent` (local spread, 1 to 4), `surg` (1: long time from surgery to
        registration), `node4` (1: more than 4 positive nodes), `nodes` (their count; 18 missing),
        `differ` (differentiation, 1 well to 3 poor; 23 missing), `recurrence_days`, `recurrence`,
        `death_days`, `death`.

    Notes
    -----
    From Laurie et al. (1989), J Clin Oncol 7:1447, and Moertel et al. (1990), N Engl J Med, by way
    of the R package survival, whose two rows a patient are joined here. The values are the
    source's, in which `nodes` and `node4` disagree for a few patients. Five patients have
    recurrence and death on the same day.
    """
    return _read("colon", rx=["Obs", "Lev", "Lev+5FU"])


def diabetic() -> pd.DataFrame:
    """Return 197 patients with diabetic retinopathy, one eye treated by laser (paired times).

    Returns
    -------
    pandas.DataFrame
        `id`, `laser` (argon, xenon), `age` (years, at diagnosis), `treated_eye` (left, right),
        `treated_risk` and `untreated_risk` (risk group of the eye, 6 to 12), `treated_months`,
        `treated_blind`, `untreated_months`, `untreated_blind`.

    Notes
    -----
    From Huster, Brookmeyer and Self (1989), Biometrics, by way of the R package survival, whose
    two rows a patient are joined here. The times are months to loss of vision, less the 6.5 months
    that it took at least to confirm it. In the source, `laser` is xenon for exactly the patients
    diagnosed before age 20, so an effect of it cannot be told from one of juvenile diabetes.
    """
    return _read("diabetic")


def shelter() -> pd.DataFrame:
    """Return seven dogs in a shelter, a teaching example small enough to work by hand.

    Returns
    -------
    pandas.DataFrame
        `dog`, `start` and `end` (the weeks of arrival and of the last sighting), `weeks` (their
        difference) and `adopted` (0: still waiting at `end`).
    """
    return _read("shelter")


def subscriptions() -> pd.DataFrame:
    """Return 3,000 SIMULATED customers in 12 regions, with dates as of 2025-12-31.

    Returns
    -------
    pandas.DataFrame
        `customer`, `region`, `plan` (basic, plus, premium), `seats`, `contract` (monthly, annual),
        `term_months` (1, 12), `usage` at signup (daily, weekly, rare), and the dates `signup`,
        `downgraded` and `churned`. The last two are missing if they had not happened by
        2025-12-31. Churn comes only at a renewal.

    Notes
    -----
    `models/make_subscriptions.py` draws them from the semi-competing Clayton model with Kendall's
    tau 0.4, a gamma frailty of variance 0.2 by region, alpha 1 and constant baselines. Usage and
    price change, as `subscription_usage` and `subscription_prices` tell. At a renewal in January,
    the hazard of churn is 1.5 times as high.

    ==============================  =========  =====
    Truth                           Downgrade  Churn
    ==============================  =========  =====
    monthly rate at the references  0.012      0.018
    log hazard ratio, plus          0.3        -0.3
    log hazard ratio, premium       0.5        -0.6
    log hazard ratio, per seat      -0.02      -0.03
    log hazard ratio, weekly usage  0.3        0.5
    log hazard ratio, rare usage    0.6        1.0
    log hazard ratio, annual        0          -0.5
    per log(price / 2022's price)   0          1.5
    ==============================  =========  =====
    """
    table = _read("subscriptions", plan=_PLANS, contract=["monthly", "annual"], usage=_USAGE)
    return _with_dates(table, "signup", "downgraded", "churned")


def subscription_usage() -> pd.DataFrame:
    """Return each change in the usage of the SIMULATED `subscriptions`, for `from_changes`.

    Returns
    -------
    pandas.DataFrame
        `customer`, `date` and the new `usage` (daily, weekly, rare).
    """
    return _with_dates(_read("subscription_usage", usage=_USAGE), "date")


def subscription_prices() -> pd.DataFrame:
    """Return the monthly prices of the SIMULATED `subscriptions`, for `from_changes`.

    Returns
    -------
    pandas.DataFrame
        `date`, `plan` and `price`. All rise by a fifth in April 2024, and by about a quarter in
        August 2025.
    """
    return _with_dates(_read("subscription_prices", plan=_PLANS), "date")


def trials() -> pd.DataFrame:
    """Return the patients of 15 SIMULATED trials, in which progression is a good surrogate.

    Returns
    -------
    pandas.DataFrame
        `trial`, `treated` (1: the new treatment), `progression_months`, `progression`,
        `death_months` and `death`.

    Notes
    -----
    `models/make_trials.py` draws them from the semi-competing Clayton model with Kendall's tau 0.6,
    a gamma frailty of variance 0.1 by trial, alpha 1 and constant hazards. A trial's two log hazard
    ratios have a correlation of 0.95:

    =======================  ===========  =====
    Truth                    Progression  Death
    =======================  ===========  =====
    pooled log hazard ratio  -0.4         -0.3
    its SD between trials    0.45         0.35
    =======================  ===========  =====
    """
    return _read("trials")


def _read(name: str, **levels: list[str]) -> pd.DataFrame:
    """Read a shipped file. The first of a column's `levels` is its reference in a formula."""
    types = {column: pd.CategoricalDtype(order) for column, order in levels.items()}
    return pd.read_csv(path(name), dtype=types)


def _with_dates(table: pd.DataFrame, *names: str) -> pd.DataFrame:
    return table.assign(**{name: pd.to_datetime(table[name], format="ISO8601") for name in names})
