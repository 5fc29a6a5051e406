"""The settings and hyperparameters of a Hawkes fit."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Literal, NamedTuple

from lshp_core.runtime.errors import InputError

Tunable = float | Literal["auto"]

LIKELIHOODS = ("exact", "paper")
ITERATION_LIMITS = {"coordinate": 2_000, "admm": 500_000}
SOLVERS = tuple(ITERATION_LIMITS)
# The range covers every half-life that "auto" can select: from half a nanosecond to ten times the
# longest log.
MIN_BETA = 1e-9
MAX_BETA = 1e13
MAX_ETA = 1e13


class Hyperparameters(NamedTuple):
    beta_m: float
    beta_s: float
    eta: float


# The paper's decay rates. It does not report η.
PAPER = Hyperparameters(beta_m=3.0, beta_s=0.01, eta=1.0)


@dataclass(frozen=True)
class FitSettings:
    """The settings of a Hawkes fit.

    Args:
        beta_m, beta_s, eta: The decay rates and the L1 penalty, as for `LSHP`.
        likelihood: "exact", or "paper", which omits the inactivity that ends a session.
        solver: "coordinate", or the paper's slower "admm". Both reach the same optimum.
        tolerance: The duality gap at which to stop, in nats per event.
        max_iterations: The iteration limit. The default depends on `solver`.
        seed: The random seed for the held-out users and for any sample.
        sessions: If False, each user's entire history is one session.
        habit: Whether an action excites itself in later sessions.
    """

    beta_m: Tunable = "auto"
    beta_s: Tunable = "auto"
    eta: Tunable = "auto"
    likelihood: str = "exact"
    solver: str = "coordinate"
    tolerance: float = 1e-6
    max_iterations: int | None = None
    seed: int = 0
    sessions: bool = True
    habit: bool = True

    def __post_init__(self) -> None:
        self._coerce_hyperparameter("beta_m", "β_m", "a positive number", MIN_BETA, MAX_BETA)
        self._coerce_hyperparameter("beta_s", "β_s", "a positive number", MIN_BETA, MAX_BETA)
        self._coerce_hyperparameter("eta", "η", "zero or a positive number", 0, MAX_ETA)
        for name, options in (("likelihood", LIKELIHOODS), ("solver", SOLVERS)):
            if (value := getattr(self, name)) not in options:
                raise InputError(f"The {name} must be {' or '.join(options)}; got {value!r}.")
        if not (isinstance(self.tolerance, Real) and self.tolerance > 0):
            raise InputError(f"The tolerance must be a positive number; got {self.tolerance!r}.")
        for name, value in (("max_iterations", self.iteration_limit), ("seed", self.seed)):
            if not (isinstance(value, Integral) and 0 <= value <= 10**9):
                raise InputError(f"{name} must be a whole number, 0 or more; got {value!r}.")

    def _coerce_hyperparameter(
        self, name: str, symbol: str, requirement: str, minimum: float, maximum: float
    ) -> None:
        value = getattr(self, name)
        if value == "auto":
            return
        try:
            number = float(value)
        except TypeError, ValueError:
            number = float("nan")
        if not minimum <= number <= maximum:
            raise InputError(
                f"{name} ({symbol}) must be {requirement} (from {minimum:g} to {maximum:g}) "
                f'or "auto"; got {value}.'
            )
        object.__setattr__(self, name, number)

    @property
    def iteration_limit(self) -> int:
        """`max_iterations`, or the solver's default."""
        return ITERATION_LIMITS[self.solver] if self.max_iterations is None else self.max_iterations

    @property
    def automatic(self) -> list[str]:
        """The names of the hyperparameters that are "auto"."""
        return [name for name in Hyperparameters._fields if getattr(self, name) == "auto"]
