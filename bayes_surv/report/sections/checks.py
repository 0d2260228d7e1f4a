"""The checks of a fit against its data, and of its reliance on the priors."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from bayes_surv.analysis.checks.check import Check
from bayes_surv.analysis.checks.groups import OVERALL
from bayes_surv.report.blocks import Block, Code, Table, Text
from bayes_surv.report.drawing import picture
from bayes_surv.report.findings import Findings, tried_in_vain
from bayes_surv.report.privacy import SMALL_GROUP
from bayes_surv.report.sections.reach import every_result
from bayes_surv.report.wording import fixed, interval
from bayes_surv.spec.model import Model


def checks(found: Findings) -> Iterator[Block]:
    """Show the observed curves over their bands, every check, and the lone fits."""
    check = found.check
    if isinstance(check, str):
        yield Text(check, "aside")
        return
    yield Text(
        "The study was simulated many times from the fitted model, with the same subjects and "
        "censoring like the real one. If the model is right, the observed curves stay in the bands."
    )
    if check.completed:
        yield Text(
            "In the observed curves, an event between two visits has a time that was drawn from "
            "the model. The longer the gaps between visits, the less a pass says.",
            "aside",
        )
    for number, by in enumerate(check.curves["by"].unique()):
        if by == OVERALL:
            yield picture(
                "checks",
                check.plot,
                "Observed curves over the bands that the model predicts for them",
                "Observed Kaplan-Meier curves (black; Aalen-Johansen for an incidence) over the "
                "model's prediction and its simultaneous 95% band (blue).",
            )
        else:
            yield picture(
                f"checks-by-{number}",
                partial(check.plot, by=by),
                f"Observed and predicted curves for each group of {by}",
                f"The curve that fits least well by {by}. Small groups are pooled.",
            )
    yield Table(
        "Every check. The gap is the largest between observed and predicted, in percentage points. "
        "A check fails if its tail probability P, adjusted for the number of checks, is small "
        "and the misfit is large enough to matter.",
        ["Check", "By", "Verdict", "Gap", "P", "Adjusted"],
        [
            [
                row.check,
                row.by,
                "FAIL" if row.verdict == "fail" else row.verdict,
                fixed(row.largest_gap, 1),
                fixed(row.p_value, 3),
                fixed(row.p_family, 3),
            ]
            for row in check.table.itertuples()
        ],
        labels=3,
    )
    shown = set()
    for row in check.table[check.table["verdict"] != "pass"].itertuples():
        if row.verdict != "fail":
            yield Text(row.message, "aside", f"{row.check}.")
            continue
        yield Text(found.privacy.finding(row.message), "bad", "Failed.")
        remedy = found.remedy(row.remedy)
        if remedy is None or remedy.model in shown:
            continue
        shown.add(remedy.model)
        tried = found.steps is not None and remedy.change in tried_in_vain(found.steps.table)
        note = " The refinement tried it, and did not keep it." if tried else ""
        yield code(found, remedy.model, f"The code to try {remedy.change}.{note}")
    if not check.passed:
        yield every_result(found)
    yield from _beside_lone_fits(found, check)


def code(found: Findings, model: Model, caption: str) -> Block:
    """Show what makes a changed model, unless that would name a small group."""
    stated = found.steps.stated if found.steps else found
    if found.privacy.may_show_code and stated.privacy.may_show_code:
        return Code(caption, found.code(model))
    where = "The command prints it." if found.in_file else "Python's own results have it."
    return Text(f"{caption} It may name {SMALL_GROUP}, and is left out. {where}", "aside")


def priors(found: Findings) -> Iterator[Block]:
    """Show how far the results lean on their priors."""
    result = found.shown_priors
    if isinstance(result, str):
        yield Text(result, "aside")
        return
    yield Text(" ".join(result.notes))
    if result.densities:
        yield picture(
            "priors",
            result.plot,
            f"Prior and posterior distributions of {', '.join(result.densities)}",
            "What was assumed before the data (grey), and what is believed after them (blue). "
            "Where the two look alike, the data said little.",
        )
    yield Table(
        "How far each parameter moves when the prior, or the likelihood, is weighted a little more "
        "(power scaling; 0.05 or more is notable), and its 80% interval as a share of the prior's.",
        ["Parameter", "Prior", "Likelihood", "Width"],
        [
            [row.parameter, fixed(row.prior, 3), fixed(row.likelihood, 3), fixed(row.width_ratio)]
            for row in result.table.itertuples()
        ],
    )


def lone_ratios(found: Findings, check: Check) -> pd.DataFrame:
    """Return the check's ratios, per the step that the analyst stated."""
    return found.names.rescaled(check.hazard_ratios, ["joint", "alone"])


def _beside_lone_fits(found: Findings, check: Check) -> Iterator[Block]:
    model = found.fitted.model
    ratios = found.shown_ratios(lone_ratios(found, check))
    for k, label in reversed(list(enumerate(model.labels))):
        # The section on the effects has a net ratio beside its cause-specific one.
        shown = () if model.is_net(k) else ratios[ratios["endpoint"] == label].itertuples()
        rows = [
            [
                found.term(row.term),
                interval(row.joint, row.joint_lower, row.joint_upper),
                interval(row.alone, row.alone_lower, row.alone_upper),
            ]
            for row in shown
        ]
        if rows:
            yield Table(
                f"{found.ratio_name(k).capitalize()}s for {label}: from the joint model, and from "
                "this endpoint alone, which needs no copula.",
                ["Term", "Joint model", "Fitted alone"],
                rows,
            )
