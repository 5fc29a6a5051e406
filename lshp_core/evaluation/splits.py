"""Train, validation and test splits of a log."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from lshp_core.evaluation.settings import BY_TIME
from lshp_core.events.event_log import EventLog
from lshp_core.hawkes.tuning import MAX_TUNING_EVENTS
from lshp_core.prediction.protocol import TrainingData
from lshp_core.prediction.queries import Cases
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import BoolArray
from lshp_core.text.rich_text import format_count, format_percent

TEST_FRACTION = 0.2
MIN_SPLIT_USERS = 5
# Tuning scores the second half of each history, the middle of the range of γ.
_VALIDATION_GIVEN = 50
_MIN_VALIDATION_CASES = 20
_MIN_REPORTED_UNSEEN_FRACTION = 0.05


@dataclass(frozen=True, eq=False)
class Split:
    train: EventLog
    test: EventLog  # with the action codes of `train`; a split by time includes the history
    cutoff: int | None  # the end of the training period, for a split by time
    description: str

    def is_case(self, given_percent: int = 0) -> BoolArray:
        """Mask the test events that are predicted when `given_percent` of each history is given."""
        log = self.test
        if self.cutoff is not None:
            return log.times > self.cutoff
        n_given = np.maximum(log.events_per_user * given_percent // 100, 1)
        return log.times > np.repeat(
            log.times[log.user_offsets[:-1] + n_given - 1], log.events_per_user
        )


def split_log(log: EventLog, by: str, seed: int, test: EventLog | None = None) -> Split:
    if test is not None:
        split = _split_by_file(log, test)
    elif by == BY_TIME:
        split = _split_by_time(log)
    elif len(log.users) < MIN_SPLIT_USERS:
        raise InputError(
            f"A split by user needs {MIN_SPLIT_USERS} users, and the log has "
            f"{len(log.users)}. Split by time.",
            "split",
        )
    else:
        split = _split_by_user(log, seed)
    train = split.train.drop_unused_actions()
    split = replace(split, train=train, test=split.test.with_actions(train.actions))
    if not split.is_case().any():
        raise InputError(
            "There is nothing to predict: no held-out event comes after an earlier one."
        )
    return split


def build_training_data(log: EventLog, by_time: bool, seed: int) -> TrainingData:
    """Split a validation set off the training log, by time or by user, for tuning."""
    validation_split = (
        _split_by_time(log)
        if by_time
        else _split_by_user(log, seed)
        if len(log.users) > 1
        else None
    )
    if (
        validation_split
        and validation_split.is_case(_VALIDATION_GIVEN).sum() >= _MIN_VALIDATION_CASES
    ):
        train_log = validation_split.train
        cases = Cases.from_mask(validation_split.test, validation_split.is_case(_VALIDATION_GIVEN))
    else:
        train_log = log
        cases = Cases.from_mask(log, np.zeros(len(log), np.bool_))
    return TrainingData(log, train_log, train_log.sample_log(MAX_TUNING_EVENTS, seed), cases, seed)


def _split_by_file(log: EventLog, test: EventLog) -> Split:
    """Use `test` as the test set, and exclude training users with events in it to avoid leakage."""
    description = f"the {len(test.users):,} users of the test file"
    is_shared = _find_overlapping_users(log, test)
    if is_shared.all():
        raise InputError(
            "Every user of the log has events that are in the test file too, so nothing is held "
            "out. Give a file of other users, or of a later period.",
            "test",
        )
    if is_shared.any():
        log = log.select_users(np.flatnonzero(~is_shared))
        description += (
            f" (training leaves out {format_count(is_shared.sum(), 'user')} "
            "with events in both files)"
        )
    is_unseen = ~test.actions.isin(log.actions[log.events_per_action > 0])
    unseen_fraction = test.events_per_action[is_unseen].sum() / len(test)
    if unseen_fraction == 1:
        raise InputError(
            f"The test file has no action in common with the log: its own are like "
            f"“{test.actions[0]}”, and the log's like “{log.actions[0]}”.",
            "test",
        )
    if unseen_fraction >= _MIN_REPORTED_UNSEEN_FRACTION:
        description += (
            f" ({format_percent(unseen_fraction)} of its events are of actions that training lacks)"
        )
    end = max(log.end, test.end)
    return Split(replace(log, end=end), replace(test, end=end), None, description)


def _find_overlapping_users(log: EventLog, test: EventLog) -> BoolArray:
    """Mask the users of `log` who have an event with the same action and time in `test`."""
    shared_users = np.flatnonzero(log.users.isin(test.users))
    if not len(shared_users):
        return np.zeros(len(log.users), np.bool_)
    train_subset = log.select_users(shared_users)
    recoded_test = test.with_actions(log.actions)
    events, test_events = (
        pd.DataFrame(
            {"user": users, "action": side_log.action_codes, "time": side_log.logged_times}
        )
        for side_log, users in (
            (train_subset, shared_users[train_subset.user_codes]),
            (recoded_test, log.users.get_indexer(recoded_test.users)[recoded_test.user_codes]),
        )
    )
    return np.isin(np.arange(len(log.users)), events.merge(test_events.drop_duplicates())["user"])


def _split_by_user(log: EventLog, seed: int) -> Split:
    users = np.random.default_rng(seed).permutation(len(log.users))
    n_test = max(round(TEST_FRACTION * len(users)), 1)
    train, test = (
        log.select_users(np.sort(user_codes)) for user_codes in (users[n_test:], users[:n_test])
    )
    return Split(train, test, None, f"a random {n_test:,} of the {len(users):,} users")


def _split_by_time(log: EventLog) -> Split:
    cutoff = (
        int(np.quantile(log.logged_times, 1 - TEST_FRACTION, method="lower"))
        + (log.tick - 1) * log.ties_spread
    )
    train = replace(log.select_events(log.times <= cutoff), end=cutoff)
    has_later_events = log.times[log.user_offsets[1:] - 1] > cutoff
    timestamp = log.to_timestamps([cutoff])[0]
    return Split(
        train,
        log.select_users(np.flatnonzero(has_later_events)) if has_later_events.any() else log,
        cutoff,
        f"everything after {timestamp.day} {timestamp:%B %Y, %H:%M}",
    )
