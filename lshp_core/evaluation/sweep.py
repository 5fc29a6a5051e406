"""Accuracy as a function of each of β_m, β_s and η (the paper's Fig. 3)."""

import numpy as np
import pandas as pd

from lshp_core.baselines.hawkes import WarmStartFitter
from lshp_core.evaluation.settings import BY_TIME, BY_USER
from lshp_core.evaluation.splits import MIN_SPLIT_USERS, build_training_data, split_log
from lshp_core.events.event_log import EventLog
from lshp_core.hawkes.fit import Fit
from lshp_core.hawkes.settings import MAX_BETA, MIN_BETA
from lshp_core.hawkes.tuning import MAX_TUNING_EVENTS
from lshp_core.prediction.metrics import compute_accuracy
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.progress import Progress, ignore_progress, scale_progress

_FACTORS = 10 ** np.linspace(-1.5, 1.5, 7)
_MAX_QUERIES = 8000


def sweep_hyperparameters(
    log: EventLog, fit: Fit, progress: Progress = ignore_progress
) -> pd.DataFrame:
    """Vary one hyperparameter at a time around `fit`, excluding the comparison's test users."""
    seed = fit.settings.seed
    train = split_log(log, BY_USER if len(log.users) >= MIN_SPLIT_USERS else BY_TIME, seed).train
    sample = train.sample_log(MAX_TUNING_EVENTS, seed, MIN_SPLIT_USERS)
    training = build_training_data(sample, len(log.users) < MIN_SPLIT_USERS, seed)
    fitter = WarmStartFitter(training, fit.settings)
    cases = training.validation.sample_evenly(_MAX_QUERIES)
    if not (len(cases) and fitter.likelihood.is_informative):
        raise InputError("The log is too small to measure accuracy on events that are held out.")
    trials = []
    for name, value in fit.hyper._asdict().items():
        values = {
            float(f"{trial_value:.3g}")
            for trial_value in (value or 1.0) * np.delete(_FACTORS, len(_FACTORS) // 2)
        }
        values = {trial_value for trial_value in values if MIN_BETA <= trial_value <= MAX_BETA} | {
            value
        }
        trials += [(name, trial_value) for trial_value in sorted(values)]
    rows = []
    for index, (name, value) in enumerate(trials):
        trial_progress = scale_progress(
            progress, index / len(trials), (index + 1) / len(trials), "Trying other settings"
        )
        scores = compute_accuracy(
            fitter.fit_predictor(fit.hyper._replace(**{name: value}), trial_progress).rank_cases(
                cases
            )
        )
        rows.append(
            (
                name,
                value,
                value == getattr(fit.hyper, name),
                scores.map.mean(),
                scores.p_at_1.mean(),
            )
        )
    return pd.DataFrame(rows, columns=["setting", "value", "is_current", "map", "p_at_1"])
