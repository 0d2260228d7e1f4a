"""Which models the kernel covers, and their data in the form that it reads."""

import numpy as np

from bayes_surv.components.baselines.piecewise import Piecewise
from bayes_surv.components.copulas.clayton import Clayton
from bayes_surv.components.frailties.gamma import Gamma
from bayes_surv.components.prior import Prior
from bayes_surv.core.arrays import Array, Floats
from bayes_surv.data.frozen import Frozen
from bayes_surv.data.subjects import Subjects
from bayes_surv.model.coordinates import Coordinates
from bayes_surv.model.guide import Guide
from bayes_surv.model.laws import cosine_modes
from bayes_surv.model.parameters import fixed_values
from bayes_surv.model.tuned.subjects_kernel import LINEAR1, LINEAR2, LINK
from bayes_surv.spec.model import Model

# The prior family that the kernel knows for each kind of parameter.
_FAMILIES = {
    "beta": "Normal",
    "alpha": "Normal",
    "roughness": "LogNormal",
    "eta": "Gamma",
    "tau": "Beta",
}
# Clayton at this link (theta = 1e-17) is the independence copula to rounding.
_INDEPENDENT = -40.0


def covers(model: Model) -> bool:
    """Return whether the model is the default one, up to options that the kernel has."""
    return (
        all(type(e.baseline) is Piecewise and e.strata is None for e in model.endpoints)
        and (type(model.copula) is Clayton or not model.dependent)
        and (type(model.frailty) is Gamma or model.cluster is None)
        and model.entry is None
        and all(
            isinstance(prior, Prior) and prior.family == _FAMILIES.get(name.partition("_")[0])
            for name, prior in model.priors.items()
        )
    )


def kernel_arrays(
    frozen: Frozen, subjects: Subjects, guide: Guide, layout: Coordinates
) -> list[Array]:
    """Return the arguments of `log_posterior` that follow the coordinates and the gradient."""
    model, constants = frozen.model, layout.constants
    fixed = fixed_values(model)

    def slot(name: str) -> int:
        return layout.slots[name].start if name in layout.slots else -1

    slots = [*map(slot, ("eta", "frailty", "alpha", "tau")), "beta_dependence" in layout.values]
    numbers = [
        *(constants.get(f"eta.{option}", 1.0) for option in ("unit", "alpha", "beta")),
        model.copula.link(fixed["tau"]) if "tau" in fixed else _INDEPENDENT,
        *(constants.get(f"tau.{option}", 1.0) for option in ("alpha", "beta")),
        constants.get("alpha.mu", fixed.get("alpha", 1.0)),
        *(constants.get(f"alpha.{option}", 0.0) for option in ("precision", "events")),
    ]

    sizes = [len(endpoint.baseline.labels) for endpoint in model.endpoints]
    index, outcome = np.zeros((3, len(subjects)), np.uint32), np.zeros((4, len(subjects)))
    index[1], index[2] = sum(sizes), np.maximum(subjects.covariates.cluster, 0)
    walks, walk_numbers, pieces, modes = [], [], [], np.zeros((sum(sizes), max(sizes)))
    for k, (endpoint, size) in enumerate(zip(model.endpoints, sizes, strict=True)):
        first, hazard, roughness = (
            sum(sizes[:k]),
            f"hazard_{endpoint.name}",
            f"roughness_{endpoint.name}",
        )
        basis = endpoint.baseline.basis(subjects.time[k], subjects.covariates.stratum[k])
        index[k], outcome[k], outcome[2 + k] = (
            first + basis["cell"],
            basis["into"],
            subjects.event[k],
        )
        modes[first : first + size, :size], stiffness = cosine_modes(size)
        pieces.append(
            [basis["width"], np.bincount(basis["cell"], subjects.event[k], size), stiffness]
        )
        walks.append([slot(roughness), slot(hazard), first, size])
        centre, events = constants[f"{hazard}.centre"][0], constants[f"{hazard}.events"][0]
        walk_numbers.append([centre, events, constants.get(f"{roughness}.unit", 1.0)])

    clusters = [*guide.frailty_counts(model.alpha), guide.shares(0), guide.shares(-1)]
    return [
        np.array(slots, np.int64),
        np.array(numbers, float),
        _normal_priors(layout),
        np.array(walks, np.int64),
        np.array(walk_numbers, float),
        np.hstack(pieces),
        modes,
        np.array(clusters),
        index,
        outcome,
        *_terms(frozen, subjects, layout),
    ]


def _normal_priors(layout: Coordinates) -> Floats:
    """Return the mean and precision of the priors that are Normal in the coordinates."""
    normal = np.zeros((2, layout.size))
    for name, (prior, _) in layout.priors.items():
        if prior.family in ("Normal", "LogNormal"):
            mu, sigma, unit = (layout.constants[f"{name}.{key}"] for key in ("mu", "sigma", "unit"))
            mu, sigma = (
                (mu / unit, sigma / unit)
                if prior.family == "Normal"
                else (mu - np.log(unit), sigma)
            )
            normal[0, layout.slots[name]], normal[1, layout.slots[name]] = mu, sigma**-2
    return normal


def _terms(frozen: Frozen, subjects: Subjects, layout: Coordinates) -> tuple[Floats, Array, Floats]:
    """Return the distinct design columns as rows, where each coefficient acts, and its unit."""
    x, names = subjects.covariates, [endpoint.name for endpoint in frozen.model.endpoints]
    owners = [*zip(names, frozen.encodings, x.design, (LINEAR1, LINEAR2), strict=False)]
    rows: dict[bytes, int] = {}
    terms, units = [], []
    for owner, encoding, design, target in [
        *owners,
        ("dependence", frozen.dependence, x.dependence, LINK),
    ]:
        name = f"beta_{owner}"
        if f"adjusted_{name}" in layout.slots:
            name, design = f"adjusted_{name}", design @ encoding.overlap.removal(encoding.terms)
        for j, column in enumerate(design.T):
            row = rows.setdefault(column.tobytes(), len(rows))
            terms.append([layout.slots[name].start + j, row, target])
            units.append(layout.constants[f"{name}.unit"][j])
    design = np.frombuffer(b"".join(rows)).reshape(len(rows), len(subjects))
    return design, np.array(terms, np.int64).reshape(-1, 3), np.array(units, float)
