"""The same likelihood in the kernel's terms: one vector of parameters, and blocks of subjects."""

from collections.abc import Iterator

import numpy as np

from bayes_surv.core.arrays import Array, Floats, Ints, Namespace
from bayes_surv.data.resolved import ResolvedModel
from bayes_surv.data.subjects import Subjects
from bayes_surv.kernel.baselines import FORMS
from bayes_surv.kernel.compiled import Kernel
from bayes_surv.kernel.copulas import COPULAS, INDEPENDENCE
from bayes_surv.kernel.likelihood import ABSENT, Layout
from bayes_surv.kernel.scratch import BLOCK
from bayes_surv.model.group_effects import GroupEffects
from bayes_surv.model.margins import Values, baseline_parameters
from bayes_surv.model.terms import Pattern, Term, patterns
from bayes_surv.spec.model import Model

# The kernel's predictors are the endpoints' log hazards, and then the link of tau.
_LINK = 2


def has_kernel(model: Model) -> bool:
    """Return whether the kernel knows the model's copula and baselines."""
    forms = {endpoint.baseline.form for endpoint in model.endpoints}
    return forms <= set(FORMS) and (model.copula.kind in COPULAS or not model.joint)


def kernel_parameters(resolved: ResolvedModel, values: Values, xp: Namespace) -> Array:
    """Return the kernel's vector of parameters, for one draw."""
    return xp.concatenate([part.ravel() for part in _parts(resolved, values, xp).values()])


def make_kernel(resolved: ResolvedModel, subjects: Subjects) -> Kernel:
    """Lay out the subjects for the kernel."""
    model, x = resolved.model, subjects.covariates
    ones = {name: np.full(resolved.shape(own), 0.5) for name, own in resolved.parameters.items()}
    parts = _parts(resolved, ones, np)
    starts = dict(zip(parts, np.cumsum([0, *map(np.size, parts.values())]).tolist(), strict=False))

    blocks: list[list[int]] = []
    terms: list[list[int]] = []
    rows, runs, place, position, factor = [], [], [], [], []
    subjects_done = runs_done = columns_done = 0
    for pattern in patterns(model, subjects):
        for members, states in _blocks(pattern, x.cluster):
            own = pattern.rows[members]
            # Those who enter at time zero have nothing to divide by.
            delayed = pattern.entry is not None and (states[-1] != ABSENT).any()
            used = [*pattern.terms, pattern.entry][: len(pattern.terms) + delayed]
            runs.append(_runs(x.cluster[own]))
            summed = [len(terms), len(pattern.terms), delayed]
            blocks.append([subjects_done, len(own), *summed, runs_done, len(runs[-1])])
            runs_done += len(runs[-1])
            rows.append(own)
            subjects_done += len(own)
            for term, state in zip(used, states, strict=False):
                assert term is not None
                cells, positions = _locate(model, term, members, x.stratum[:, own], parts, starts)
                terms.append([columns_done, *state])
                place.append(cells)
                position.append(positions)
                factor.append(np.broadcast_to(term.weight, len(pattern.rows))[members])
                columns_done += len(own)

    order = np.concatenate(rows)
    coefficients, design = _coefficients([*enumerate(x.design), (_LINK, x.dependence)], starts)
    copula = COPULAS.index(model.copula.kind) if model.dependent else INDEPENDENCE
    margins = [
        [FORMS.index(endpoint.baseline.form), starts.get(("clusters", k), -1)]
        for k, endpoint in enumerate(model.endpoints)
    ]
    layout = Layout(
        settings=np.array([copula, starts["link", _LINK], max(b[3] for b in blocks)], np.int64),
        margins=np.array(margins, np.int64),
        coefficients=np.array(coefficients, np.int64).reshape(-1, 3),
        blocks=np.array(blocks, np.int64),
        terms=np.array(terms, np.int64),
        rows=order.astype(np.uint32),
        runs=np.vstack(runs).astype(np.uint32),
        place=np.hstack(place),
        position=np.hstack(position),
        factor=np.concatenate(factor).astype(float),
        design=np.array([column[order] for column in design]).reshape(-1, len(order)),
        curve=model.copula.link_table,
    )
    return Kernel(layout)


def _parts(resolved: ResolvedModel, values: Values, xp: Namespace) -> dict[tuple[str, int], Array]:
    """Return the parts of the kernel's vector, by their kind and their predictor."""
    model = resolved.model
    effects = GroupEffects.of(model, values, xp).fitted(np.arange(len(resolved.clusters)))
    parts = {
        ("link", _LINK): model.copula.link(values["tau"], xp) if model.dependent else np.zeros(1)
    }
    if "beta_dependence" in values:
        parts["beta", _LINK] = values["beta_dependence"]
    for k, endpoint in enumerate(model.endpoints):
        parts["table", k] = endpoint.baseline.table(baseline_parameters(model, k, values), xp)
        if f"beta_{endpoint.name}" in values:
            parts["beta", k] = values[f"beta_{endpoint.name}"]
        if resolved.clusters:
            parts["clusters", k] = effects[k]
    return parts


def _blocks(pattern: Pattern, cluster: Ints) -> Iterator[tuple[Ints, Array]]:
    """Yield the members of each block, in their clusters' order, with its (terms, 2) states."""
    terms = [term for term in (*pattern.terms, pattern.entry) if term is not None]
    states = np.full((len(terms), 2, len(pattern.rows)), ABSENT, np.int8)
    for own, term in zip(states, terms, strict=True):
        for k, (time, event) in enumerate(zip(term.times, term.events, strict=True)):
            if time is not None:
                own[k] = np.where((time == 0) & (event == 0), ABSENT, event)
    flat = states.reshape(-1, len(pattern.rows))
    order = np.lexsort([cluster[pattern.rows], *flat])
    changes = np.flatnonzero(np.diff(flat[:, order]).any(axis=0)) + 1
    for alike in np.split(order, changes):
        for members in np.array_split(alike, range(BLOCK, len(alike), BLOCK)):
            yield members, states[..., members[0]]


def _runs(cluster: Ints) -> Ints:
    """Return the cluster, the start and the stop of each run of equal clusters."""
    edges = np.flatnonzero(np.diff(cluster, prepend=-2, append=-2))
    return np.column_stack([cluster[edges[:-1]], edges[:-1], edges[1:]])


def _locate(
    model: Model,
    term: Term,
    members: Ints,
    stratum: Ints,
    parts: dict[tuple[str, int], Floats],
    starts: dict[tuple[str, int], int],
) -> tuple[Array, Floats]:
    """Return where each time's coefficients start in the kernel's vector, and its position."""
    place, position = np.zeros((2, len(members)), np.uint32), np.zeros((2, len(members)))
    for k, time in enumerate(term.times):
        if time is not None:
            cell, position[k] = model.endpoints[k].baseline.locate(time[members])
            _, cells, width = parts["table", k].shape
            place[k] = starts["table", k] + (stratum[k] * cells + cell) * width
    return place, position


def _coefficients(
    designs: list[tuple[int, Floats]], starts: dict[tuple[str, int], int]
) -> tuple[list[list[int]], list[Floats]]:
    """Return the kernel's table of coefficients, and the distinct columns that it points to."""
    coefficients = []
    columns: list[Floats] = []
    known: dict[bytes, int] = {}
    for predictor, design in designs:
        for j, column in enumerate(design.T):
            row = known.setdefault(column.tobytes(), len(known))
            if row == len(columns):
                columns.append(column)
            coefficients.append([starts["beta", predictor] + j, row, predictor])
    return coefficients, columns
