"""Training and scoring of several models on one split of a log."""

import copy
from collections.abc import Sequence
from typing import Any, Self

from lshp_core.evaluation.evaluator import RETURN_DAYS, Evaluator, ModelResult
from lshp_core.evaluation.model_registry import ModelSpec, get_model_specs
from lshp_core.evaluation.settings import CompareSettings
from lshp_core.evaluation.splits import split_log
from lshp_core.evaluation.tables import CONSTANT_ID, ResultTables
from lshp_core.events.event_log import EventLog
from lshp_core.hawkes.settings import FitSettings
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.progress import Progress, ignore_progress, scale_progress


def compare(
    log: EventLog,
    test: EventLog | None = None,
    *,
    models: Sequence[str] | None = None,
    yours: FitSettings | None = None,
    progress: Progress = ignore_progress,
    **options: Any,
) -> Comparison:
    """Train models on part of a log, and score them on the rest.

    Args:
        log: The events, as returned by `read_log`.
        test: A log to test on, instead of a split of `log`.
        models: Model ids, such as "lshp" and "fot". The default is all, including the networks.
        yours: If given, adds the model "lshp-yours", which is LSHP with these settings.
        progress: Called with a fraction and a message. It may raise `Cancelled` to stop.
        options: `split` ("user" or "time"), `networks` ("laptop" or "paper") and `seed`.

    Returns:
        A `Comparison`, whose methods return the result tables.
    """
    settings = CompareSettings(**options)
    specs = get_model_specs(yours, settings.networks)
    requested = [name.strip().lower() for name in models] if models is not None else list(specs)
    if unknown := [name for name in requested if name not in (*specs, CONSTANT_ID)]:
        raise InputError(f"There is no model {unknown[0]!r}. The models are {', '.join(specs)}.")
    comparison = Comparison(log, settings, test)
    comparison.run({name: spec for name, spec in specs.items() if name in requested}, progress)
    return comparison


class Comparison(ResultTables):
    """A split of a log, and the results of the models that have been run on it.

    Args:
        log: The events to split.
        settings: The split method and the seed.
        test: A log to test on, instead of a split of `log`.
        return_days: The horizons, in days, at which returns are scored.
    """

    def __init__(
        self,
        log: EventLog,
        settings: CompareSettings,
        test: EventLog | None = None,
        return_days: tuple[float, ...] = RETURN_DAYS,
    ) -> None:
        split = split_log(log, settings.split, settings.seed, test)
        super().__init__(Evaluator(split, settings.seed, return_days))

    def run(
        self,
        models: dict[str, ModelSpec],
        progress: Progress = ignore_progress,
        keep_going: bool = True,
    ) -> None:
        """Train and score some models.

        Args:
            models: Model specifications by id, as returned by `get_model_specs`.
            progress: Called with a fraction and a message. It may raise `Cancelled` to stop.
            keep_going: If true, record a model's error in its result instead of raising it.
        """
        for index, (name, spec) in enumerate(models.items()):
            model_progress = scale_progress(
                progress, index / len(models), (index + 1) / len(models), spec.label
            )
            model_progress(0, "")
            self.results[name] = self.evaluator.evaluate_model(spec, model_progress, keep_going)

    def with_results(self, results: dict[str, ModelResult]) -> Self:
        """Return a copy with other results, computed by the same `evaluator`.

        Args:
            results: The results by model id.

        Returns:
            A comparison with the same split and only `results`.
        """
        comparison = copy.copy(self)
        comparison.results = results
        return comparison
