"""The result tables of a comparison."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from lshp_core.evaluation.evaluator import (
    Evaluator,
    ModelResult,
    find_session_ends,
    get_timed_event_mask,
)
from lshp_core.evaluation.settings import (
    DEFAULT_GIVEN,
    GIVEN_PERCENTS,
    METRICS,
    as_percent,
)
from lshp_core.evaluation.summary import describe_best_model
from lshp_core.runtime.jit import BoolArray, FloatArray
from lshp_core.stats.auc import compute_auc
from lshp_core.stats.intervals import Estimate
from lshp_core.text.durations import DAY, MINUTE

CONSTANT_ID = "constant"
CONSTANT_LABEL = "Always the average"
_CALIBRATION_BINS = 10


def stack_tables(tables: dict[str, pd.DataFrame]) -> pd.DataFrame:
    """Concatenate `tables` for one CSV file, with the table's name in the first column."""
    return pd.concat(tables, names=["table", None]).reset_index(0)


def _to_interval_columns(name: str, estimate: Estimate) -> dict[str, float]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), estimate, strict=True))


class ResultTables:
    """The results of several models on one evaluator's cases."""

    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator = evaluator
        self.results: dict[str, ModelResult] = {}
        self._users = evaluator.log.user_codes

    @property
    def has_given(self) -> bool:
        """Whether γ applies. In a split by time, every event after the cutoff is a case."""
        return self.evaluator.split.cutoff is None

    def is_case(self, given: float) -> BoolArray:
        """Find the held-out events that are predicted.

        Args:
            given: γ, the fraction of each test user's history that is given.

        Returns:
            A boolean mask over `evaluator.cases`.
        """
        return self.evaluator.split.is_case(as_percent(given))[self.evaluator.cases.events]

    def mean(self, values: FloatArray, cases: BoolArray) -> Estimate:
        """Average a score, with a bootstrap interval over users.

        Args:
            values: One value for each of `evaluator.cases`.
            cases: A mask of the cases to include.

        Returns:
            The mean, and its 95% interval.
        """
        return self.evaluator.bootstrap.estimate_mean(
            values[cases], self._users[self.evaluator.cases.events[cases]]
        )

    def models(self) -> pd.DataFrame:
        """List the models.

        Returns:
            Each model's settings and run time, or its error.
        """
        rows = [
            (name, result.label, result.fit_seconds, result.seconds, result.summary, result.error)
            for name, result in self.results.items()
        ]
        return pd.DataFrame(
            rows, columns=["model", "label", "fit_seconds", "seconds", "settings", "error"]
        )

    def next_action(self, given: float | None = None) -> pd.DataFrame:
        """Score the next action: the paper's Fig. 4 and 5.

        Args:
            given: γ, the fraction of each history that is given. By default, each of 0.1 to 0.9.

        Returns:
            MAP, P@1 and the hit rate at 10 with 95% intervals, with the time known and unknown.
        """
        fractions = (
            [percent / 100 for percent in GIVEN_PERCENTS]
            if given is None and self.has_given
            else [given or DEFAULT_GIVEN]
        )
        rows = []
        for fraction in fractions:
            cases = self.is_case(fraction)
            for key_columns, result, time_known in self._iter_ranking_results():
                row = key_columns | self._get_given_column(fraction) | {"cases": int(cases.sum())}
                for metric, values in result.accuracy[time_known]._asdict().items():
                    row |= _to_interval_columns(metric, self.mean(values, cases))
                rows.append(row | {"fit_seconds": result.fit_seconds})
        return pd.DataFrame(rows)

    def curves(self, time_known: bool) -> pd.DataFrame:
        """Score the next action without intervals, which is much faster.

        Args:
            time_known: Whether models are given the next event's time.

        Returns:
            The three scores, for each model and γ.
        """
        cases = {percent / 100: self.is_case(percent / 100) for percent in GIVEN_PERCENTS}
        return pd.DataFrame(
            key_columns
            | {"given": given}
            | {
                metric: values[case_mask].mean()
                for metric, values in result.accuracy[is_time_known]._asdict().items()
            }
            for key_columns, result, is_time_known in self._iter_ranking_results()
            for given, case_mask in cases.items()
            if is_time_known == time_known and case_mask.any()
        )

    def breakdown(self, given: float = DEFAULT_GIVEN) -> pd.DataFrame:
        """Score each kind of event separately.

        Args:
            given: γ, the fraction of each test user's history that is given.

        Returns:
            MAP at session starts and mid-session, and on repeats and new actions.
        """
        evaluator = self.evaluator
        cases = self.is_case(given)
        opens_session = evaluator.cases.queries.is_session_closed[evaluator.cases.query_of_case]
        is_new = evaluator.log.is_first_occurrence[evaluator.cases.events]
        kinds = {
            "session start": opens_session,
            "mid-session": ~opens_session,
            "repeat": ~is_new,
            "new action": is_new,
        }
        return pd.DataFrame(
            key_columns
            | self._get_given_column(given)
            | {"kind": kind, "cases": int((cases & kind_mask).sum())}
            | _to_interval_columns(
                "map", self.mean(result.accuracy[time_known].map, cases & kind_mask)
            )
            for key_columns, result, time_known in self._iter_ranking_results()
            for kind, kind_mask in kinds.items()
        )

    def next_time(self, given: float = DEFAULT_GIVEN) -> pd.DataFrame:
        """Score the time of the next event inside a session: the paper's Fig. 6.

        Args:
            given: γ, the fraction of each test user's history that is given.

        Returns:
            Each model's RMSE in minutes, with its 95% interval.
        """
        evaluator = self.evaluator
        train = self.evaluator.split.train
        events = evaluator.timed_cases.events
        train_waits = train.gaps[get_timed_event_mask(train)]
        cases = evaluator.split.is_case(as_percent(given))[events]
        predictions = {
            (CONSTANT_ID, CONSTANT_LABEL): np.full(
                len(events), train_waits.mean() if len(train_waits) else 0.0
            )
        }
        for name, result in self.results.items():
            if result.waits is not None:
                predictions[name, result.label] = result.waits
            if result.waits_by_equation_8 is not None:
                predictions[f"{name}-eq8", "LSHP by Eq. 8, told the action"] = (
                    result.waits_by_equation_8
                )
        rows = []
        for (name, label), waits in predictions.items() if cases.any() else ():
            errors = ((waits - evaluator.log.gaps[events])[cases] / MINUTE) ** 2
            rmse = Estimate(
                *np.sqrt(
                    evaluator.bootstrap.estimate_mean(errors, self._users[events[cases]])
                ).tolist()
            )
            rows.append(
                {"model": name, "label": label}
                | self._get_given_column(given)
                | {"cases": len(errors)}
                | _to_interval_columns("rmse_minutes", rmse)
            )
        return pd.DataFrame(rows)

    def returns(self) -> pd.DataFrame:
        """Score the return probabilities: the paper's Table 2.

        Returns:
            Precision, Brier score and AUC per model and horizon. Precision alone can mislead.
        """
        rows = []
        for key_columns, probabilities, returned, users in self._iter_return_forecasts():
            is_predicted = probabilities > 0.5
            rows.append(
                key_columns
                | {"cases": len(returned), "base_rate": float(returned.mean())}
                | {
                    "precision": float(returned[is_predicted].mean())
                    if is_predicted.any()
                    else float("nan")
                }
                | _to_interval_columns(
                    "brier",
                    self.evaluator.bootstrap.estimate_mean((probabilities - returned) ** 2, users),
                )
                | {"auc": compute_auc(probabilities, returned)}
            )
        return pd.DataFrame(rows)

    def calibration(self) -> pd.DataFrame:
        """Compare the predicted return probabilities with the observed return rates.

        Returns:
            For each decile of predicted probability, its mean and the observed return rate.
        """
        parts = [
            pd.DataFrame({"predicted": probabilities, "returned": returned})
            .groupby(
                np.searchsorted(
                    np.quantile(probabilities, np.arange(1, _CALIBRATION_BINS) / _CALIBRATION_BINS),
                    probabilities,
                )
            )
            .agg(
                predicted=("predicted", "mean"),
                returned=("returned", "mean"),
                cases=("returned", "size"),
            )
            .assign(**key_columns)
            for key_columns, probabilities, returned, _ in self._iter_return_forecasts()
        ]
        return pd.concat(parts, ignore_index=True) if parts else pd.DataFrame()

    def tables(self, given: float | None = None) -> dict[str, pd.DataFrame]:
        """Build all result tables.

        Args:
            given: γ. If None, the next action is scored at every γ, and the other tables at 0.8.

        Returns:
            Every table, by name.
        """
        return {
            "next_action": self.next_action(given),
            "breakdown": self.breakdown(given or DEFAULT_GIVEN),
            "next_time": self.next_time(given or DEFAULT_GIVEN),
            "return": self.returns(),
            "calibration": self.calibration(),
            "models": self.models(),
        }

    def verdict(
        self, given: float = DEFAULT_GIVEN, time_known: bool = True, metric: str = "map"
    ) -> str:
        """Describe which model ranks the next action best, and whether its lead is significant.

        Args:
            given: γ, the fraction of each test user's history that is given.
            time_known: Whether models are given the next event's time.
            metric: "map", "p_at_1" or "hit_at_10".

        Returns:
            One sentence.
        """
        cases = self.is_case(given)
        model_scores = {
            name: (result.label, getattr(result.accuracy[time_known], metric))
            for name, result in self.results.items()
            if result.accuracy
        }
        n_users = len(np.unique(self._users[self.evaluator.cases.events[cases]]))
        return describe_best_model(
            model_scores, lambda values: self.mean(values, cases), n_users, METRICS[metric]
        )

    def _get_given_column(self, given: float) -> dict[str, float | None]:
        return {"given": given if self.has_given else None}

    def _iter_ranking_results(self) -> Iterator[tuple[dict[str, Any], ModelResult, bool]]:
        for name, result in self.results.items():
            for time_known in result.accuracy:
                yield (
                    {"model": name, "label": result.label, "time_known": time_known},
                    result,
                    time_known,
                )

    def _iter_return_forecasts(self) -> Iterator[tuple[dict[str, Any], FloatArray, BoolArray, Any]]:
        evaluator = self.evaluator
        train = self.evaluator.split.train
        train_ends, train_waits = find_session_ends(train)
        for index, days in enumerate(evaluator.return_days):
            is_observed = (
                evaluator.log.times[evaluator.session_ends] + days * DAY <= evaluator.log.end
            )
            train_outcomes = (
                train_waits[train.times[train_ends] + days * DAY <= train.end] <= days * DAY
            )
            if not (is_observed.any() and len(train_outcomes)):
                continue
            forecasts: dict[tuple[str, str], FloatArray] = {
                (CONSTANT_ID, CONSTANT_LABEL): np.full(is_observed.sum(), train_outcomes.mean())
            }
            forecasts |= {
                (name, result.label): result.returns[is_observed, index]
                for name, result in self.results.items()
                if result.returns is not None
            }
            for (name, label), probabilities in forecasts.items():
                key_columns = {"model": name, "label": label, "days": days}
                yield (
                    key_columns,
                    probabilities,
                    evaluator.waits_to_return[is_observed] <= days * DAY,
                    self._users[evaluator.session_ends[is_observed]],
                )
