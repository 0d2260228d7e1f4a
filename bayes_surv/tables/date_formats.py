"""How statistical packages and workbooks store dates: as counts, each from its own first day."""

import re
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

#: The key in a table's `attrs` that says whose counts its unformatted dates would be.
DATE_SYSTEM = "bayes_surv_date_system"
WORKBOOK_1904 = "1904"

_SAS_MOMENTS = (
    r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WEEKV|WKDATX|YEAR|YYQC)|NLDATM\w*|[A-Z]{3}DFDT"
    r"|(B|E|IS)8601(D[NTXZ]|LX)"
)
_SAS_DAYS = (
    r"DATE|DAY|DOWNAME|JULDAY|JULIAN|MONNAME|MONTH|MONYY|QTRR?|YEAR|YYMON|(YY)?WEEK[UVW]|WEEKDAY"
    r"|(WEEK|WORD)DAT[EX]|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|(B|E|IS)8601DA|NLDATE\w*"
    r"|[A-Z]{3}DF(DD|DE|DN|DWN|MN|MY|WDX|WKX)|PDJUL[GI]|NENGO|MINGUO|H(EB)?DATE"
)
_SAS_SPANS = r"TIME|TIMEAMPM|TOD|HHMM|HOUR|MMSS|NLTIM\w*|(B|E|IS)8601(T[MXZ]|LZ)"
_WIDTH = r"\d*\.?\d*"
# A format, its first day (None for a duration), and the seconds in one count. SAS names must
# match whole, since users name formats of their own, such as DAYGRP.
_FORMATS: dict[str, list[tuple[str, str | None, float]]] = {
    "Stata": [(r"%-?t[cC].*", "1960-01-01", 1e-3), (r"%-?t?d.*", "1960-01-01", 86_400)],
    "SAS": [
        (_SAS_MOMENTS, "1960-01-01", 1),
        (_SAS_DAYS, "1960-01-01", 86_400),
        (_SAS_SPANS, None, 1),
    ],
    "SPSS": [
        ("[AEJS]?DATE|DATETIME|YMDHMS|QYR|MOYR|WKYR", "1582-10-14", 1),
        ("[DM]?TIME", None, 1),
    ],
}
# Stata's weeks, months, quarters and half-years.
_PERIODS_A_YEAR = {"w": 52, "m": 12, "q": 4, "h": 2}
_MAX_SECONDS = 10_000 * 365.25 * 86_400
# The months that began just after a leap second, which Stata's %tC counts.
_AFTER_LEAP_SECONDS = (
    "1972-07 1973-01 1974-01 1975-01 1976-01 1977-01 1978-01 1979-01 1980-01 1981-07 1982-07 "
    "1983-07 1985-07 1988-01 1990-01 1991-01 1992-07 1993-07 1994-07 1996-01 1997-07 1999-01 "
    "2006-01 2009-01 2012-07 2015-07 2017-01"
)

# The library applies a workbook's date system to formatted cells, but does not tell which it is.
_MARKS_OF_1904 = {
    "xl/workbook.xml": rb"""date1904\s*=\s*["'](1|true)""",
    "xl/workbook.bin": rb"\x99\x01[\x0c-\x7f][\x01\x09\x21\x29]",
    "content.xml": rb"""null-date [^>]*date-value=["']1904""",
}
_XLS_MARK_OF_1904 = b"\x22\x00\x02\x00\x01\x00\x0e\x00\x02\x00"


def with_date_format(counts: pd.Series, shown_as: str, package: str) -> pd.Series:
    """Return a column as the dates or durations that its format shows, or else as it is.

    Raises
    ------
    OverflowError
        If the numbers are too large to be what the format says.
    """
    if period := re.match(r"%-?t([wmqh])", shown_as):
        return _period_starts(counts, _PERIODS_A_YEAR[period[1]])
    if re.match(r"%-?tC", shown_as):
        counts = _without_leap_seconds(counts)
    name = shown_as if package == "Stata" else shown_as.upper()
    for pattern, first_day, seconds in _FORMATS[package]:
        if re.fullmatch(f"({pattern}){_WIDTH}", name):
            spans = durations(counts.to_numpy(float) * seconds)
            values = spans if first_day is None else np.datetime64(first_day) + spans
            return pd.Series(values, counts.index)
    return counts


def counts_from_1904(path: Path) -> bool:
    """Tell whether a workbook counts days from 1904, as Excel for the Mac once did."""
    if not zipfile.is_zipfile(path):
        return _XLS_MARK_OF_1904 in path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        for name, mark in _MARKS_OF_1904.items():
            if name in archive.namelist():
                with archive.open(name) as part:
                    return bool(re.search(mark, part.read(10_000_000)))
    return False


def _without_leap_seconds(milliseconds: pd.Series) -> pd.Series:
    """Return counts since 1960 in days of 86,400 seconds. A leap second repeats the one before."""
    midnights = np.array(_AFTER_LEAP_SECONDS.split(), "M8[ms]") - np.datetime64("1960-01-01")
    starts = midnights.astype(float) + 1000 * np.arange(len(midnights))
    return milliseconds - 1000 * np.searchsorted(starts, milliseconds.to_numpy(float), "right")


def durations(seconds: np.ndarray) -> np.ndarray:
    """Return seconds as timedeltas in microseconds, which unlike nanoseconds reach 9999."""
    if (np.abs(seconds) > _MAX_SECONDS).any():
        raise OverflowError
    # In two parts, as a float cannot hold the microseconds since 1582.
    whole = np.floor(seconds)
    return whole.astype("m8[s]") + np.round((seconds - whole) * 1e6).astype("m8[us]")


def _period_starts(counts: pd.Series, per_year: int) -> pd.Series:
    years, periods = np.divmod(np.floor(counts.to_numpy(float)), per_year)
    if (np.abs(years) > 10_000).any():
        raise OverflowError
    step = np.timedelta64(7, "D") if per_year == 52 else np.timedelta64(12 // per_year, "M")
    starts = (
        np.datetime64("1960") + years.astype("m8[Y]") + np.nan_to_num(periods).astype(int) * step
    )
    return pd.Series(starts.astype("M8[us]"), counts.index)
