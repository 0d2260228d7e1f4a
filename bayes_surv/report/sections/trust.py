"""The first screen's box on how far to trust the results. The appendix has each point in full."""

from collections.abc import Iterator

import numpy as np

from bayes_surv.analysis.effects import NET
from bayes_surv.report.blocks import Box, Text, Tone
from bayes_surv.report.contents import Contents
from bayes_surv.report.findings import Findings
from bayes_surv.report.sections import alternatives, forecasts
from bayes_surv.report.sections.reach import is_slight
from bayes_surv.report.wording import counted, joined

_WORST_FIRST: tuple[Tone, ...] = ("bad", "aside", "good", "plain")


def how_far(contents: Contents) -> Box:
    """Return the box, in the tone of its worst point."""
    main = contents.fits[0]
    points = sorted([*_of_fit(main), *_of_others(contents)], key=lambda own: own.tone != "bad")
    tone = min((own.tone for own in points), key=_WORST_FIRST.index)
    return Box("How far to trust it", " ".join(own.text for own in points), tone)


def _of_fit(found: Findings) -> Iterator[Text]:
    fitted = found.fitted
    if fitted.audit.doubts:
        yield Text("The data may hold a mistake that would change the results.", "bad")
    if not fitted.diagnostics.passed:
        yield Text("The computation did not converge, so no estimate can be relied on.", "bad")
        return
    if fitted.diagnostics.sampler == "laplace":
        yield Text("The computation is an approximation, which passed its own test.", "good")
    else:
        yield Text("The computation converged.", "good")
    yield _checks(found)
    if found.steps is not None and found.steps.changed:
        text = "The model was chosen after looking at the data, which its intervals leave out."
        yield Text(text, "aside")
    if found.of_interest.index.isin(found.leaning).any():
        yield Text("The effect of interest leans on its prior.", "aside")


def _checks(found: Findings) -> Text:
    check = found.check
    if isinstance(check, str):
        return Text("The model was not checked against the data.", "aside")
    if check.passed:
        return Text("Data simulated from the model look like the real ones.", "good")
    text = f"The model failed {counted((check.table['verdict'] == 'fail').sum(), 'check')}"
    gap = check.results["gap"].max()
    text += "." if np.isnan(gap) else f": its curves are off by up to {gap:.1f} percentage points."
    results = found.shown_results
    touched = results[results["verdict"] == "touched"]
    rows = found.of_interest[found.of_interest["kind"] != NET]
    rows = rows.assign(term=rows["curve"].replace("", None).fillna(rows["term"]))
    if len(rows := rows.merge(touched[["endpoint", "kind", "term"]])):
        text += f" That touches the effect of interest on {joined(rows['group'].unique())}."
    return Text(text, "aside" if is_slight(check) else "bad")


def _of_others(contents: Contents) -> Iterator[Text]:
    main, *others = contents.fits
    if others:
        yield Text(
            f"These results are those of {main.name}, the first of {1 + len(others)} models."
        )
    if unsound := [own.name for own in others if not own.sound]:
        yield Text(f"Of the others, {joined(unsound)} did not converge or failed a check.", "aside")
    if (sound := contents.best_sound) and not main.sound:
        yield Text(f"The model {sound.name} passes, and the appendix gives its effects.")
    if contents.extrapolates:
        text = "Results past the follow-up rest on assumptions that the data cannot test."
        yield Text(text, "aside")
    if contents.families is not None and not contents.families.table["converged"].all():
        yield Text("Not every family of baseline converged.", "bad")
    if contents.outlook.backtest is not None:
        for own in forecasts.track_record(contents.outlook.backtest):
            yield Text(f"On earlier dates, t{own.text[1:]}")
    if contents.sensitivity is not None:
        blocks = alternatives.spread(contents.sensitivity, contents.varied or main)
        yield from (Text(b.lead, "bad") for b in blocks if isinstance(b, Text) and b.tone == "bad")
