from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest

import bayes_surv as bs

HOSTILE = ["<script>alert(1)</script>", "=1+1", "$a_b$", "서울 병원"]


class _Words(HTMLParser):
    def __init__(self):
        super().__init__()
        self.parts = []

    def handle_starttag(self, tag, attrs):
        self.parts.append(dict(attrs).get("alt", ""))

    def handle_data(self, data):
        self.parts.append(data)


@pytest.fixture(scope="session")
def words():
    """Return a function from a page's path to its text, with that of its figures."""

    def words(path):
        parser = _Words()
        parser.feed(path.read_text(encoding="utf-8"))
        return " ".join(" ".join(parser.parts).split())

    return words


@pytest.fixture(scope="session")
def hostile():
    return HOSTILE


@pytest.fixture(scope="session")
def fit():
    """A fit with hostile labels, two small clusters, named rows and one dropped row."""
    table = bs.datasets.bmt()
    table["hospital"] = pd.factorize(table["hospital"])[0]
    table["hospital"] = np.array(HOSTILE)[table["hospital"]]
    table.loc[:4, "hospital"] = ["Dr Tiny", "Dr Tiny", "Dr Wee", "Dr Wee", "Dr Wee"]
    table["arm"] = np.where(table["fab"], "<b>$x_1$", "-->")
    table["age"] = table["age"].mask(table.index == 20)
    table.index = [f"patient-{number}" for number in table["id"]]
    model = bs.Model(
        bs.Endpoint("<i>재발", "relapse_days", "relapse", formula="arm"),
        bs.Endpoint("$death$", "death_days", "death", formula="arm + age"),
        cluster="hospital",
        alpha=1,
        invalid="drop",
        time_unit="days",
    )
    return bs.fit(model, table, seed=1, draws=500, progress=False)


@pytest.fixture(scope="session")
def page(fit, tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    return fit.report(folder / "report.html", figures=folder / "figures")
