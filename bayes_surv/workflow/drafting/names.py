"""What the words of a column's name suggest. Each pattern is searched in `name_words(name)`."""

import re

from bayes_surv.core.columns import name_words

_DEATH = r"os|death|dead|died?|deceased|vital|mortality|surv(ival)?"
_UNITS = {
    "hours": r"hours|hrs",
    "days": r"days?",
    "weeks": r"weeks?|wks?",
    "months": r"months?|mos|mths?",
    "years": r"years?|yrs?",
}
_DURATION = rf"time|duration|tenure|lifetime|follow ?up|{'|'.join(_UNITS.values())}"
_STATUS = r"status|stat|outcome|(un)?cens(or(ed|ing)?)?|cnsr|delta"

DURATION = re.compile(rf"({_DURATION})\b|\b(time|tte|t|stop|os|pfs|dfs|rfs|efs|aval)\b|^y$")
#: Durations that are no follow-up.
OTHER_DURATION = re.compile(r"\b(age|wait(ing)?|term|contract|birth|calendar)\b|^(year|month|day)$")
#: A yes in such a column says that the event happened.
HAPPENED = re.compile(
    r"\b(event|death|dead|died|deceased|relapsed?|recur(red|rence)?|progress(ed|ion)|fail(ed|ure)?"
    r"|churn(ed)?|cancel(l?ed|lation)?|downgraded?|attrition|exited|lapsed)\b"
)
#: A column that holds an outcome, in a coding that its name does not give away.
STATUS = re.compile(rf"({_STATUS})\b|\bcens|\b(alive|active|survived|free|no|not|non)\b$|^d( \d)?$")
NEGATED = re.compile(r"\b(free|no|not|non|without|never)\b")
COMPOSITE = re.compile(r"\b(pfs|dfs|rfs|efs|free)\b")
DATE = re.compile(r"(date|dt)\b|\bdate| (at|on)$")
START = re.compile(
    r"start|begin|sign(ed)? ?up|enrol|\brand|diagnos|\bdx|created|join|regist|subscri|entry"
    r"|admi(ssion|tted)|surgery|transplant|baseline"
)
END = re.compile(r"\b(end(ed)?|left|closed|terminat\w+|exit)\b")
TRIAL = re.compile(r"\btrial\b")
NOTICE = re.compile(r"\b(cancel\w*|notice|churn\w*)\b")
AMOUNT = re.compile(r"\b(amount|price|fee|mrr|premium)\b")
BIRTH = re.compile(r"birth|born|\bdob\b|brth")
ENTRY = re.compile(r"^t? ?(start|entry|enter)( ?(time|days|weeks|months|years))?$")
LOWER = re.compile(r"^(time )?(left|lower)( time)?$")
UPPER = re.compile(r"^(time )?(right|upper)( time)?$")
COUNT = re.compile(r"^(count|freq(uency)?)$")
SUBJECT = re.compile(
    r"^(id|pid|mrn|name)$|^(u?subj(ect)?|pat(ient)?|pt|participant|person|case|cust(omer)?|client"
    r"|user|member|account|subscriber)( ?(id|no|nr|num|number|code|key|name))?$"
)
ENDPOINT = re.compile(r"^(paramcd|endpoint|etype)$")
CLUSTER = re.compile(
    r"^(study ?)?(site|cent(re|er)|hospital|clinic|inst(itution)?|study|trial|region|country"
    r"|cluster|store|branch|practice|litter|family)( ?(id|no|nr|number|code|name))?$"
)

_ROLE = re.compile(
    rf"({_DURATION}|{_STATUS})\b|\b(time|cens(or(ed|ing)?)?)"
    r"|\bfu(?=time|stat|\b)"
    r"|\b(t|tte|d|y|to|of|in|is|has|at|on|stop|right|upper|event|flag|ind(icator)?|date|dt|aval)\b"
)


def topic(name: str) -> str:
    """Return what a time or an event is of: "relapse" for both "relapse_days" and "relapse"."""
    return " ".join(_ROLE.sub(" ", name_words(name)).split())


def is_death(words: str) -> bool:
    """Tell whether a topic is one of the many words for death."""
    return bool(re.fullmatch(rf"(overall )?({_DEATH})", words))


def stated_unit(name: str) -> str | None:
    """Return the unit that a name states, as "os_months" does."""
    words = name_words(name)
    found = [unit for unit, forms in _UNITS.items() if re.search(rf"\b({forms})\b", words)]
    return found[0] if len(found) == 1 else None
