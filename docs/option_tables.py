"""Write the table of an analysis file's keys into command-line.md, from the sections' records.

The table is kept in the page, so that it also shows where the manual is read unbuilt.
`tests/test_docs.py` fails when it is out of date. Run `python docs/option_tables.py` then.
"""

import re
from collections.abc import Iterator
from inspect import signature
from pathlib import Path
from typing import get_args, get_origin, get_type_hints

import bayes_surv as bs
from bayes_surv.spec.questions import Predictive
from bayes_surv.spec.sections import Section, Several
from bayes_surv.workflow.analysis_file import Analysis

PAGE = Path(__file__).with_name("command-line.md")
_TABLE = re.compile(r"(?<=writes this table\. -->\n).*?(?=<!-- end -->)", re.DOTALL)
#: The function whose docstring explains each section's keys.
_FUNCTIONS = {
    "[data]": "`bs.read_table`",
    "[data.dates]": "`bs.from_dates`",
    "[data.long]": "`bs.from_long`",
    "[data.adtte]": "`bs.from_adtte`",
    "[data.retention]": "`bs.from_retention`",
    "[data.curve]": "`bs.from_curve`",
    "[data.changes]": "`bs.from_changes`",
    "[checks]": "`fit.check`",
    "[comparison]": "`bs.compare`",
    "[predictions]": "`fit.survival`, `fit.risk`, `fit.lifetime_value`",
    "[[contrasts]]": "`fit.contrast`",
    "[[hazard_ratios]]": "`fit.hazard_ratio`",
    "[[cohort_traces]]": "`fit.cohort_trace`",
    "[[subgroups]]": "`bs.subgroups`",
    "[families]": "`bs.compare_families`",
    "[forecast]": "`fit.forecast`",
    "[scores]": "`fit.score`",
    "[backtest]": "`bs.backtest`",
    "[sensitivity]": "`bs.sensitivity`",
    "[report]": "`fit.report`",
}


def _subsections(record: type[Section]) -> dict[str, tuple[type[Section], bool]]:
    """Return the record of each key that is itself a section, and whether it may be repeated."""
    return {
        key: (inner, get_origin(annotation) is Several)
        for key, annotation in get_type_hints(record).items()
        for inner in (annotation, *get_args(annotation))
        if isinstance(inner, type) and issubclass(inner, Section)
        if get_origin(annotation) is not dict
    }


def _listed(required: dict[str, bool]) -> str:
    """Return some keys, with the required ones first and in bold."""
    keys = sorted(required, key=lambda key: (not required[key], key))
    return ", ".join(f"**`{key}`**" if required[key] else f"`{key}`" for key in keys)


def _rows(parent: type[Section], prefix: str = "") -> Iterator[str]:
    """Yield the table's line for each section under `parent`, and for those under it in turn."""
    for name, (record, repeated) in _subsections(parent).items():
        heading = f"[[{prefix}{name}]]" if repeated else f"[{prefix}{name}]"
        shared = Predictive.known_keys() if issubclass(record, Predictive) else {}
        elsewhere = shared.keys() | _subsections(record).keys()
        keys = {key: needed for key, needed in record.known_keys().items() if key not in elsewhere}
        yield f"| `{heading}`{' †' if shared else ''} | {_FUNCTIONS[heading]} | {_listed(keys)} |"
        yield from _rows(record, f"{prefix}{name}.")


def table() -> str:
    """Return the table of every section's keys, and under it those that all predictions share."""
    sampling = signature(bs.fit).parameters.keys() - {"model", "data", "keep", "progress"}
    lines = [
        "| Section | Function | Keys |",
        "|---|---|---|",
        f"| `[sampling]` | `bs.fit` | {_listed(dict.fromkeys(sampling, False))} |",
        *_rows(Analysis),
        "",
        f"† These also take {_listed(Predictive.known_keys())}.",
    ]
    return "\n" + "\n".join(lines) + "\n\n"


def current_page() -> str:
    """Return the page with the table as the records now give it."""
    page, replaced = _TABLE.subn(lambda _: table(), PAGE.read_text(encoding="utf-8"))
    assert replaced == 1, "the page has lost the comments that mark the table"
    return page


if __name__ == "__main__":
    PAGE.write_text(current_page(), encoding="utf-8")
