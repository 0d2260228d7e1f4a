import datetime
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_surv as bs
from bayes_surv.data.prepare import prepare
from bayes_surv.data.resolved import ResolvedModel

ODD = st.one_of(
    st.sampled_from([None, pd.NA, pd.NaT, True, "", "n/a", "<5", "1", 10**400, 1j, b"\xff", (1,)]),
    st.sampled_from([[1], datetime.date(2020, 1, 1), datetime.timedelta(3), 0, 1e308, 5e-324]),
    st.floats(),
    st.text(max_size=3),
)
FORMULAS = ["1", "x", "x * g", "C(x)", "log(x)", "scale(x)", "poly(x, 2)", "bs(x)", "cr(x, df=2)"]


@st.composite
def cases(draw):
    rng, n = np.random.default_rng(draw(st.integers(0, 99))), draw(st.sampled_from([25, 25, 3, 1]))
    layout = draw(st.sampled_from(["semi-competing", "competing", "paired"]))
    time, event = rng.integers(0, 7, (2, n)).astype(float), rng.random((2, n)) < 0.6
    if layout == "semi-competing":
        time.sort(axis=0)
    if layout == "competing":
        time[0], event[0] = time[1], event[0] & ~event[1]
    columns = {"t1": time[0], "t2": time[1], "d1": event[0], "d2": event[1]}
    columns |= {"x": rng.integers(1, 9, n), "g": rng.choice(["a", "b"], n)}
    columns |= {"site": rng.integers(0, 3, n), "entry": time.min(axis=0) * rng.random(n)}
    cells = {name: values.tolist() for name, values in columns.items()}
    for name, cell, everywhere in draw(
        st.lists(st.tuples(st.sampled_from(list(cells)), ODD, st.integers(0, 3)), max_size=2)
    ):
        cells[name] = [cell] * n if everywhere == 3 else [cell, *cells[name][1:]]
    table = pd.DataFrame({name: pd.Series(values, dtype=object) for name, values in cells.items()})
    scheme = draw(st.sampled_from([None, "event-free", "alive"][: 2 + layout.startswith("semi")]))
    model = bs.Model(
        bs.Endpoint("a", "t1", "d1", formula=draw(st.sampled_from(FORMULAS)), composite=False),
        bs.Endpoint("b", "t2", "d2", baseline=draw(st.sampled_from(["piecewise", "weibull"]))),
        cluster="site",
        layout=layout,
        tau=0.3 if layout == "competing" else None,
        entry=scheme and "entry",
        entry_scheme=scheme,
        grid_reading=draw(st.sampled_from([None, "exact", "end", "start", "nearest"])),
        invalid=draw(st.sampled_from(["drop", "refuse"])),
    )
    fits_a_dtype = not any(
        cell == 10**400 for row in cells.values() for cell in row if type(cell) is int
    )
    return model, table.infer_objects() if fits_a_dtype else table


@settings(max_examples=100)
@given(cases())
def test_any_table_gives_valid_subjects_or_a_data_error(case):
    model, table = case
    audit = bs.audit(model, table)
    if not audit.passed:
        assert len(audit.problems)
        with pytest.raises(bs.DataError):
            prepare(model, table)
        return
    prepared = prepare(model, table)
    subjects, time = prepared.subjects, prepared.subjects.time
    assert len(subjects) + audit.counts["dropped"] == len(table)
    assert all(np.isfinite(values).all() for values in (time, *subjects.covariates.design))
    assert all(0 < rate < np.inf for rate in prepared.resolved.crude_rates)
    leaving = time.min(axis=0) if model.enters_event_free else time[1]
    assert ((subjects.entry < leaving) | (subjects.entry == 0)).all()
    assert model.layout == "paired" or (time[0] <= time[1]).all()
    assert model.layout != "competing" or (time[0] == time[1]).all()
    resolved = ResolvedModel.from_dict(
        json.loads(json.dumps(prepared.resolved.to_dict(), allow_nan=False))
    )
    np.testing.assert_array_equal(prepare(model, prepared.table, resolved).subjects.time, time)
