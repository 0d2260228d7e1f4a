"""Every ready-made analysis in models/ runs, and finds what its comments say."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bayes_surv as bs

MODELS = Path(__file__).parents[1] / "models"


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    """Save time on what tests/report covers: fewer replicates, and figures made but not drawn."""
    monkeypatch.setattr("bayes_surv.report.findings._REPLICATES", 200)
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", lambda *_, **__: None)


def run(name, folder, data=None):
    done = bs.run(MODELS / f"{name}.toml", data, folder, progress=False)
    assert done.converged
    return done, done.report.read_text(encoding="utf-8")


def test_bmt(tmp_path):
    done, page = run("bmt", tmp_path)
    assert done.checks["joint"].passed
    variants = pd.read_csv(tmp_path / "tables" / "sensitivity.csv")["variant"].unique()
    assert set(variants) == {"base model", "alpha = 1", "independence copula"}
    assert all(variant in page for variant in variants)
    assert len(list((tmp_path / "refits").iterdir())) == 4  # with death fitted alone


def test_colon(tmp_path):
    done, page = run("colon", tmp_path)
    effect = done.fits["main"].summary().loc["beta_death[rx[T.Lev+5FU]]", "mean"]
    assert effect == pytest.approx(-0.37, abs=0.12)  # Cox's estimate and its standard error
    assert done.checks["main"].passed
    assert list(done.comparison.index) == ["main", "constant"]
    assert "Model constant: The model failed 1 check." in page


def test_ovarian(tmp_path, shared):
    done, _ = run("ovarian", tmp_path, shared / "data" / "ovarian.csv")
    means = done.fits["clayton"].summary()["mean"]
    found = means[["beta_relapse[CXCL12]", "beta_death[CXCL12]", "tau"]].tolist()
    assert found == pytest.approx([0.207, 0.166, 0.506], abs=0.02)


def test_subscriptions(tmp_path):
    customers = bs.datasets.subscriptions()[::10]
    customers.to_csv(tmp_path / "some.csv", index=False)
    done, page = run("subscriptions", tmp_path, tmp_path / "some.csv")
    table = pd.read_csv(tmp_path / "tables" / "predictions.csv")
    value = table[table["quantity"] == "Lifetime value"]
    active = customers.query("churned.isna()")
    assert value["customer"].tolist() == active["customer"].tolist()
    assert value["mean"].between(0, 24 * np.where(active["downgraded"].isna(), 50, 30)).all()
    assert value["mean"].sum() == pytest.approx(done.predictions[1].total["mean"].item())
    assert f"Average over {len(active):,} rows" in page


@pytest.mark.long
def test_pymc_by_hand(tmp_path):
    subprocess.run([sys.executable, MODELS / "pymc_by_hand.py", tmp_path], check=True)
    summary = pd.read_csv(tmp_path / "summary.csv", index_col="parameter")
    assert 0.6 < summary.loc["tau", "mean"] < 0.9
    assert {path.name for path in tmp_path.glob("*.png")} == {"forest.png", "ranks.png"}
