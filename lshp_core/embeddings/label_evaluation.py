"""The experiment of Tagami et al. (2015): comparing user representations by label AUC."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from lshp_core.embeddings.labels import later_did
from lshp_core.embeddings.linear_probe import (
    FOLD_COUNT,
    MIN_CLASS_SIZE,
    build_scaled_variants,
    run_cross_validation,
)
from lshp_core.embeddings.representations import UserVectors
from lshp_core.embeddings.settings import COUNT_METHODS, INSTALLED_METHODS, METHODS, EmbedSettings
from lshp_core.events.event_log import EventLog
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import BoolArray, IntArray
from lshp_core.runtime.progress import Progress, ignore_progress, scale_progress
from lshp_core.runtime.thread_limits import limit_openmp_threads, single_threaded_blas
from lshp_core.stats.auc import DeLongComponents
from lshp_core.text.rich_text import format_count

MIN_EVENTS = 5
MAX_USERS = 40_000  # a larger sample would barely narrow the AUC intervals
LEARNING_CURVE_SIZES = (30, 100, 300, 1000)


@dataclass(frozen=True, eq=False)
class Experiment:
    table: pd.DataFrame  # label, method, users, positives, auc, auc_low, auc_high
    curve: pd.DataFrame  # for the first label: method, labelled, auc
    verdicts: dict[str, str]  # by label
    notes: list[str]

    def wide(self) -> pd.DataFrame:
        """Return the AUCs with one row per method and one column per label, as in the poster."""
        return self.table.pivot_table("auc", "method", "label", sort=False)


def run_experiment(
    vectors: UserVectors,
    labels: pd.DataFrame,
    methods: Sequence[str] = INSTALLED_METHODS,
    labelled: Sequence[int] = LEARNING_CURVE_SIZES,
    fewest_events: int = MIN_EVENTS,
    progress: Progress = ignore_progress,
) -> Experiment:
    """Measure how well each representation of users predicts their labels (Tagami et al., 2015).

    Args:
        vectors: The log's `UserVectors`.
        labels: Boolean columns indexed by user id, as from `binary_labels` or `later_did`.
        methods: The representations; by default all that are installed.
        labelled: The training set sizes of the learning curve.
        fewest_events: The minimum event count of an included user.
        progress: Called with a fraction and a message. It may raise `Cancelled` to stop.

    Returns:
        The `table` of AUCs, the learning `curve`, and a sentence per label in `verdicts`.
    """
    log = vectors.log
    seed = vectors.settings.seed
    is_active = log.events_per_user >= fewest_events
    notes = []
    if not is_active.all():
        inactive_users = format_count((~is_active).sum(), "user")
        notes.append(f"{inactive_users} with under {fewest_events} events left out.")
    datasets = {}
    skip_reasons = []
    for name, column in labels.reindex(log.users).items():
        users = np.flatnonzero(is_active & column.notna().to_numpy())
        if len(users) > MAX_USERS:
            notes.append(
                f"“{name}” is tested on a random {MAX_USERS:,} of its {len(users):,} users."
            )
            users = np.sort(np.random.default_rng(seed).choice(users, MAX_USERS, replace=False))
        targets = column.iloc[users].to_numpy(np.bool_)
        if min(targets.sum(), (~targets).sum()) >= MIN_CLASS_SIZE:
            datasets[name] = users, targets
        else:
            problem = "has only one class" if len(set(targets)) < 2 else "is too rare to learn"
            skip_reasons.append(
                f"The label “{name}” {problem} among the "
                f"{format_count(len(users), 'labelled user')} with {fewest_events} events "
                f"or more: {targets.sum():,} yes and {(~targets).sum():,} no, where "
                f"{MIN_CLASS_SIZE} of each are needed."
            )
    if not datasets:
        raise InputError(skip_reasons[0] if skip_reasons else "There is no label to predict.")

    # Above `MAX_USERS`, only the features of evaluated users are scaled.
    evaluated_users = np.unique(np.concatenate([users for users, _ in datasets.values()]))
    evaluated_users = evaluated_users if len(log.users) > MAX_USERS else np.arange(len(log.users))
    results: dict[str, dict[str, DeLongComponents]] = {name: {} for name in datasets}
    curve = []
    for method_index, method in enumerate(methods):
        method_progress = scale_progress(
            progress,
            method_index / len(methods),
            (method_index + 1) / len(methods),
            METHODS.get(method),
        )
        variants = build_scaled_variants(
            vectors.features(method, scale_progress(method_progress, 0, 0.5))[evaluated_users]
        )
        with single_threaded_blas, limit_openmp_threads():
            for label_index, (name, (users, targets)) in enumerate(datasets.items()):
                method_progress(0.5 + label_index / len(datasets) / 2, "")
                rows = [variant[np.searchsorted(evaluated_users, users)] for variant in variants]
                results[name][method] = run_cross_validation(rows, targets, seed)
                training_size = len(users) * (FOLD_COUNT - 1) // FOLD_COUNT
                if label_index == 0:
                    for size in (size for size in labelled if size < training_size):
                        repeats = 3 if size <= 100 else 1
                        curve.append(
                            (
                                method,
                                size,
                                run_cross_validation(rows, targets, seed, size, repeats)
                                .estimate_auc()
                                .value,
                            )
                        )
                    curve.append(
                        (method, training_size, results[name][method].estimate_auc().value)
                    )
    table = pd.DataFrame(
        [
            (
                name,
                method,
                len(result.labels),
                int(result.labels.sum()),
                *np.clip(result.estimate_auc(), 0, 1),
            )
            for name, by_method in results.items()
            for method, result in by_method.items()
        ],
        columns=["label", "method", "users", "positives", "auc", "auc_low", "auc_high"],
    )
    verdicts = {
        name: _describe_label_leakage(log, *datasets[name]) or _describe_best_method(results[name])
        for name in datasets
    }
    return Experiment(
        table,
        pd.DataFrame(curve, columns=["method", "labelled", "auc"]),
        verdicts,
        notes + skip_reasons,
    )


def run_later_experiment(
    log: EventLog,
    action: str,
    n_events: int,
    settings: EmbedSettings,
    progress: Progress = ignore_progress,
) -> Experiment:
    """Predict who does `action` later, from vectors trained on each user's first `n_events`."""
    early_log, labels = later_did(log, action, n_events)
    result = run_experiment(
        UserVectors(early_log, settings), labels, fewest_events=1, progress=progress
    )
    excluded_users = format_count(len(log.users) - len(early_log.users), "user")
    note = (
        f"{excluded_users} left out, who had done it within "
        f"{format_count(n_events, 'event')} or did nothing after."
    )
    return replace(result, notes=[note, *result.notes])


def _describe_label_leakage(log: EventLog, users: IntArray, targets: BoolArray) -> str | None:
    """Return a warning if one action nearly determines the label, as for "bought", else None."""
    did_action = log.counts.sign()
    contrast = np.abs(
        did_action[users[targets]].mean(axis=0) - did_action[users[~targets]].mean(axis=0)
    )
    if contrast.max() < 0.97:
        return None
    return (
        f"The action “{log.actions[contrast.argmax()]}” gives this label away, "
        "so plain counts win and nothing is "
        "predicted. Ask instead who does that action later."
    )


def _describe_best_method(results: dict[str, DeLongComponents]) -> str:
    ranked = sorted(results, key=lambda method: -results[method].estimate_auc().value)
    best = results[ranked[0]].estimate_auc()
    # The interval is widened by 25%, because the best of several methods is biased upwards.
    if best.value - 1.25 * (best.value - best.low) <= 0.5:
        return (
            "Nothing predicts this clearly better than chance (at "
            f"best an AUC of {best.value:.3f})."
        )
    descriptions = {
        method: f"{METHODS[method]}, {result.estimate_auc().value:.3f}"
        for method, result in results.items()
    }
    best_other_family = next(
        (method for method in ranked if (method in COUNT_METHODS) != (ranked[0] in COUNT_METHODS)),
        None,
    )
    if best_other_family is None:
        return f"The best is {descriptions[ranked[0]]}."
    best_family, other_family = (
        ("Plain counts", "learnt vectors")
        if ranked[0] in COUNT_METHODS
        else ("Learnt vectors", "plain counts")
    )
    outcome = (
        "beat"
        if (results[ranked[0]] - results[best_other_family]).estimate_auc().low > 0
        else "lead, but within noise of,"
    )
    return (
        f"{best_family} ({descriptions[ranked[0]]}) {outcome} the best "
        f"{other_family} ({descriptions[best_other_family]})."
    )
