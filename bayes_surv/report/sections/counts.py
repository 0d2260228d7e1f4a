"""The data, as counts."""

from collections.abc import Iterator

from bayes_surv.core.limits import SMALLEST_GROUP
from bayes_surv.data.audit import Audit
from bayes_surv.report.blocks import Block, Bullets, Table, Text
from bayes_surv.report.findings import Findings
from bayes_surv.report.wording import counted, fixed

_MOST_ROWS = 30


def counts(found: Findings) -> Iterator[Block]:
    """Count subjects and events, and say what was dropped and how times were read."""
    # As a saved fit holds it: counts alone, with no row's label and the small clusters pooled.
    audit = Audit.from_dict(found.fitted.audit.to_dict())
    model = found.fitted.model
    totals = audit.counts
    names = model.labels
    clusters = ""
    if model.cluster:
        clusters = f" in {counted(totals['clusters'], 'cluster')} ({model.cluster})"
    yield Text(f"{counted(totals['subjects'], 'subject')}{clusters}.")
    # The table's headings name the endpoints, so the note on "first" and "second" is not needed.
    notes = [note for note in audit.notes if not note.startswith("'First' is")]
    for key, what in (
        # A composite endpoint's note has these rows already.
        ("" if totals["composite"] else "same_time", "had both events at the same time"),
        ("zero_times", "had a time of zero"),
        ("late_entries", "came under observation late"),
    ):
        notes += [f"{counted(totals[key], 'subject')} {what}."] if totals.get(key) else []
    yield Bullets(notes)

    patterns = {"events": names[0], "censored": "Censored"}
    if model.joint:
        patterns = {
            "both": "Both events",
            "first_only": f"Only {names[0]}",
            "second_only": f"Only {names[1]}",
            "neither": "Neither",
        }
    columns = ["subjects", *patterns]
    table = audit.table
    caption = "Subjects by the events that were seen, and their median time under observation."
    if len(found.privacy.clusters) < totals["clusters"]:
        caption += (
            f" Small clusters are pooled, so that no line has under {SMALLEST_GROUP} subjects."
        )
    if len(table) > _MOST_ROWS:
        caption += f" Only the {_MOST_ROWS} largest lines are listed."
        table = table.nlargest(_MOST_ROWS, "subjects")
    rows = [
        [row["cluster"], *(f"{row[key]:,}" for key in columns), fixed(row["median_follow_up"], 1)]
        for _, row in table.iterrows()
    ]
    if model.cluster:
        rows.append(["All", *(f"{audit.table[key].sum():,}" for key in columns), ""])
    header = [model.cluster or "Group", "Subjects", *patterns.values(), "Median time"]
    yield Table(caption, header, rows)
