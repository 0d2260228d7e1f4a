"""Reports and plots from several threads."""

import warnings
from concurrent.futures import ThreadPoolExecutor

import matplotlib
import pytest
from matplotlib import pyplot

import bayes_surv as bs
from bayes_surv.plots.style import axes
from bayes_surv.report.drawing import as_svg
from tests.support import trial, with_draws


@pytest.mark.parametrize("style", [{}, {"font.size": 17, "axes.grid": True}])
def test_threads_give_the_same_pages_and_leave_the_settings(style, tmp_path):
    model = bs.Model(bs.Endpoint("death", "death_time", "death", formula="arm"))
    fits = [with_draws(model, trial(2, 20, seed), 100) for seed in range(3)]

    def page(number):
        path = fits[number].report(tmp_path / f"{number}.html", checks=False)
        return path.read_bytes(), fits[number].summary().plot().figure

    alone = [page(number)[0] for number in range(3)]
    pyplot.close("all")
    with matplotlib.rc_context(style):
        before = dict(matplotlib.rcParams), list(warnings.filters)
        with ThreadPoolExecutor(3) as pool:
            pages, figures = zip(*pool.map(page, range(3)), strict=True)
        assert (dict(matplotlib.rcParams), warnings.filters) == before
    assert list(pages) == alone
    assert sorted(figure.number for figure in figures) == pyplot.get_fignums() == [1, 2, 3]
    pyplot.close("all")


def test_under_the_default_style_no_setting_is_written(monkeypatch):
    written = []
    with matplotlib.style.context("default"), monkeypatch.context() as patch:
        patch.setattr(matplotlib.RcParams, "_set", lambda _, key, value: written.append(key))
        assert b"<svg" in as_svg(axes)
    assert not written
