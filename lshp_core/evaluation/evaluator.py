"""The held-out cases on which every model is evaluated, and the result of one model."""

import logging
import time
from dataclasses import dataclass, field

import numpy as np

from lshp_core.evaluation.model_registry import ModelSpec
from lshp_core.evaluation.splits import Split, build_training_data
from lshp_core.events.event_log import EventLog
from lshp_core.prediction import survival
from lshp_core.prediction.metrics import Accuracy, compute_accuracy
from lshp_core.prediction.protocol import Predictor, ReturnModel, TimePredictor
from lshp_core.prediction.queries import Cases, Queries
from lshp_core.runtime.errors import Cancelled, InputError
from lshp_core.runtime.jit import BoolArray, FloatArray, IntArray
from lshp_core.runtime.progress import Progress, scale_progress
from lshp_core.stats.intervals import Bootstrap
from lshp_core.text.durations import DAY

RETURN_DAYS = (1, 2)
MAX_QUERIES = 200_000


@dataclass
class ModelResult:
    label: str
    summary: str = ""
    error: str | None = None
    fit_seconds: float = 0.0
    seconds: float = 0.0
    uses_time: bool = False
    accuracy: dict[bool, Accuracy] = field(default_factory=dict)  # keyed by time_known
    waits: FloatArray | None = None
    waits_by_equation_8: FloatArray | None = None
    returns: FloatArray | None = None  # (n_session_ends, n_horizons)


def find_session_ends(log: EventLog) -> tuple[IntArray, FloatArray]:
    """Return each session's last event, and the wait for the user's next event or infinity."""
    ends = log.session_offsets[1:] - 1
    waits = np.append(log.gaps, -1)[ends + 1]
    return ends, np.where(waits < 0, np.inf, waits)


def get_timed_event_mask(log: EventLog) -> BoolArray:
    """Mask the events whose wait is scored: in a session, with no imputed time at either end."""
    is_logged = log.times == log.logged_times
    return (log.gaps > 0) & ~log.opens_session & is_logged & np.roll(is_logged, 1)


class Evaluator:
    def __init__(
        self, split: Split, seed: int, return_days: tuple[float, ...] = RETURN_DAYS
    ) -> None:
        self.split = split
        self.log = split.test
        self.training = build_training_data(split.train, split.cutoff is not None, seed)
        self.bootstrap = Bootstrap(len(self.log.users), seed)
        rng = np.random.default_rng(seed)
        all_cases = Cases.from_mask(self.log, split.is_case())
        self.cases = all_cases.select_queries(all_cases.sample_query_runs(MAX_QUERIES, rng))
        self.test_description = split.description
        if len(self.cases) < len(all_cases):
            self.test_description += (
                f", sampled down to {len(self.cases):,} of {len(all_cases):,} events"
            )
        if len(tuning_log := self.training.tuning_log) < len(self.training.train_log):
            self.test_description += (
                f" (settings are tuned on {len(tuning_log.users):,} other users)"
            )

        # Of several tied events, only the first has a waiting time.
        timed_events = self.cases.events[get_timed_event_mask(self.log)[self.cases.events]]
        self.timed_cases = Cases(
            Queries.from_next_events(self.log, timed_events).with_unknown_time(),
            np.arange(len(timed_events) + 1),
            timed_events,
        )

        # A return is an event after the session closes, so horizons must exceed the session gap.
        self.return_days = [days for days in return_days if days * DAY > self.log.session_gap]
        ends, waits = find_session_ends(self.log)
        is_held_out = (
            self.log.times[ends] > split.cutoff if split.cutoff is not None else slice(None)
        )
        ends = ends[is_held_out]
        waits = waits[is_held_out]
        is_sampled = rng.random(len(ends)) < Queries.from_last_events(
            self.log, ends
        ).get_sample_fraction(MAX_QUERIES)
        self.session_ends = ends[is_sampled]
        self.waits_to_return = waits[is_sampled]

    def evaluate_model(
        self, spec: ModelSpec, progress: Progress, keep_going: bool = True
    ) -> ModelResult:
        """Train and score a model. With `keep_going`, record a failure in the result's `error`."""
        result = ModelResult(spec.label)
        start = time.perf_counter()
        try:
            model = spec.train(self.training, scale_progress(progress, 0, 0.85))
            result.fit_seconds = time.perf_counter() - start
            self._score_model(model, spec, result, scale_progress(progress, 0.85, 1))
        except Exception as error:
            if isinstance(error, Cancelled) or not keep_going:
                raise
            if not isinstance(error, InputError):
                logging.getLogger(__name__).info("%s failed", spec.label, exc_info=True)
            result = ModelResult(spec.label, error=str(error)[:300] or type(error).__name__)
        result.seconds = time.perf_counter() - start
        return result

    def _score_model(
        self, model: Predictor, spec: ModelSpec, result: ModelResult, progress: Progress
    ) -> None:
        result.summary = model.summary
        result.uses_time = model.uses_time
        untimed_accuracy = compute_accuracy(
            model.rank_cases(self.cases.with_unknown_time(), scale_progress(progress, 0, 0.5))
        )
        timed_accuracy = (
            compute_accuracy(model.rank_cases(self.cases, scale_progress(progress, 0.5, 0.9)))
            if model.uses_time
            else untimed_accuracy
        )
        result.accuracy = {True: timed_accuracy, False: untimed_accuracy}
        if not isinstance(model, TimePredictor):
            return
        if len(self.timed_cases):
            result.waits = survival.predict_mean_wait(model, self.timed_cases.queries)
            if spec.with_equation_8:
                result.waits_by_equation_8 = model.predict_true_action_wait(self.timed_cases)  # type: ignore[attr-defined]
        if spec.predicts_return and self.return_days and len(self.session_ends):
            horizons = np.array(self.return_days, float) * DAY
            ends = Queries.from_last_events(self.log, self.session_ends)
            if isinstance(model, ReturnModel):
                result.returns = model.predict_returns(ends, horizons)
            else:
                result.returns = survival.predict_return_probabilities(
                    model, ends, horizons, self.log.session_gap
                )
