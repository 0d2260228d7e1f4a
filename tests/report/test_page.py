"""The report of a real fit: its words, its bytes, and how a browser shows it."""

import dataclasses
import os
import shutil
import subprocess
import sys

import matplotlib
import pytest
from matplotlib import pyplot

import bayes_surv as bs
from bayes_surv.inference.convergence import Diagnostics
from bayes_surv.plots.style import axes
from bayes_surv.report.drawing import as_svg
from bayes_surv.report.wording import chance, interval


def test_the_page_gives_the_fits_own_numbers(fit, page, words):
    text, age = words(page), fit.summary().loc["beta_$death$[age]"]
    opening = text[: text.index("The appendix has the details.")]
    assert "The fit converged. The model passed its checks." in opening
    assert text.count(f"{age.hr:.3f} ({age.hr_lower:.3f} to {age.hr_upper:.3f})") == 1
    assert "136 subjects in 6 clusters" in opening and "1 invalid row had to be left out" in opening
    assert "ot applicable" not in text and "Past the data" not in text
    assert text.index("재발 (cause-specific)") < text.index("재발 (net)")
    assert "with the fixed power 1" in text
    assert f"Seed 1. Fitted with bayes_surv {bs.__version__}" in text


def test_no_row_and_no_small_cluster_is_named(fit, page, words):
    assert "patient-21" in " ".join(fit.audit().messages)
    text = words(page)
    assert "(2 small clusters) 5" in text
    assert "Column 'age' has a missing value in 1 row." in text
    assert "patient-" not in text
    assert "Dr " not in text


@pytest.mark.long
def test_a_new_process_without_a_display_writes_the_same_bytes(fit, page, tmp_path):
    fit.save(tmp_path / "fit.nc")
    (tmp_path / "matplotlibrc").write_text("font.size: 20\naxes.grid: True\n")
    environment = {k: v for k, v in os.environ.items() if k not in ("DISPLAY", "MPLBACKEND")}
    command = [sys.executable, "-c", "from bayes_surv.cli import main; main()", "report", "fit.nc"]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    assert (tmp_path / "fit.html").read_bytes() == page.read_bytes()


def test_in_a_browser(page, hostile):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("chromium is not on the PATH")
    from playwright.sync_api import sync_playwright

    trouble, requests = [], []
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=quiet)
        tab = browser.new_page(viewport={"width": 360, "height": 700})
        for event in ("console", "pageerror", "dialog"):
            tab.on(event, lambda what: trouble.append(what))
        tab.on("request", lambda request: requests.append(request.url))
        tab.goto(page.as_uri())
        drawn = tab.evaluate("[...document.images].map(i => i.naturalWidth > 0 && i.alt != '')")
        text, width = tab.inner_text("body"), tab.evaluate("document.documentElement.scrollWidth")
        injected = tab.locator("script, b, i").count()
        styled = tab.evaluate("getComputedStyle(document.body).maxWidth")
        browser.close()
    assert not trouble
    assert [url for url in requests if not url.startswith("data:")] == [page.as_uri()]
    assert drawn == [True] * 10
    assert len(list((page.parent / "figures").glob("*.svg"))) == 10
    assert all(label in text for label in [*hostile, "<i>재발", "<b>$x_1$"])
    assert (injected, width, styled) == (0, 360, "1024px")


def test_a_failed_fit_without_data_says_both_and_hides_small_clusters(fit, tmp_path, words):
    fitted = dataclasses.replace(fit.fitted, rows=None)
    table = fitted.diagnostics.table.copy()
    table.loc[table["parameter"] == "frailty[Dr Wee]", "r_hat"] = 1.3
    failed = Diagnostics(table, 7, 0, ("bulk ESS is 9 for frailty[Dr Tiny]",))
    broken = bs.Fit(dataclasses.replace(fitted, diagnostics=failed))
    one = broken.survival(fit.data.head(1), 365)
    text = words(broken.report(tmp_path / "report.html", predictions=one))
    assert "R-hat is 1.300 for the frailty of a small cluster; 7 of the draws diverged" in text
    assert "Sampled again with safer settings" in text
    assert text.index("did not converge, so no estimate") < text.index("Main finding There is none")
    assert "did NOT meet the criteria" in text
    assert "The model was not checked. The checks and the observed curves need the data" in text
    assert "was an estimated" not in text
    assert "Dr " not in text
    assert "Not shown: with under 5 rows" in text


def test_a_wrong_column_to_check_by_is_an_error(fit, tmp_path):
    with pytest.raises(bs.DataError, match="Did you mean 'disease'"):
        fit.report(tmp_path / "report.html", by="diseas")
    assert not list(tmp_path.iterdir())


def test_drawing_leaves_matplotlib_as_it_was():
    own, other = pyplot.figure(), pyplot.figure()
    pyplot.figure(own)
    before, settings = pyplot.get_fignums(), dict(matplotlib.rcParams)
    assert b"<svg" in as_svg(axes)
    with pytest.raises(ZeroDivisionError):
        as_svg(lambda: (axes(), 1 / 0))
    assert (pyplot.get_fignums(), pyplot.gcf()) == (before, own)
    assert dict(matplotlib.rcParams) == settings
    pyplot.close(own), pyplot.close(other)


@pytest.mark.parametrize(
    ("numbers", "text"),
    [
        ((0.694, 0.55, 0.876), "0.69 (0.55 to 0.88)"),
        ((1.00009, 1.00002, 1.00016), "1.00009 (1.00002 to 1.00016)"),
        ((1587050, 1563930, 1612350), "1,587,050 (1,563,930 to 1,612,350)"),
        ((0.5, 0.5, 0.5), "0.5"),
        ((3, 1, float("inf")), "3 (1 to inf)"),
    ],
)
def test_intervals_have_the_digits_that_they_need(numbers, text):
    assert interval(*numbers) == text


def test_no_probability_reads_as_certain():
    assert [chance(p) for p in (0, 0.5, 1)] == ["under 1%", "50%", "over 99%"]
