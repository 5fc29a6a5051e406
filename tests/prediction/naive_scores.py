"""Naive reference implementations of each model's scores."""

from collections import Counter
from math import exp, log, sqrt

import numpy as np

from lshp_core.baselines import session_knn
from lshp_core.text.durations import DAY


def get_histories(event_log):
    """Return a list of (action, time, session) for each user."""
    sessions = np.cumsum(event_log.opens_session)
    events = list(
        zip(
            event_log.action_codes.tolist(),
            event_log.times.tolist(),
            sessions.tolist(),
            strict=True,
        )
    )
    return [
        events[start:stop]
        for start, stop in zip(event_log.user_offsets, event_log.user_offsets[1:], strict=False)
    ]


def get_query_histories(queries):
    all_events = [event for history in get_histories(queries.log) for event in history]
    return [all_events[start:stop] for start, stop in zip(queries.start, queries.stop, strict=True)]


def to_dense(rows, n):
    matrix = np.zeros((rows.n_rows, n))
    for row in range(rows.n_rows):
        entries = slice(rows.offsets[row], rows.offsets[row + 1])
        np.add.at(matrix[row], rows.indices[entries], rows.values[entries])
    return matrix


def get_last_actions(history):
    return [action for action, time, _ in history if time == history[-1][1]][-10:]


def score_seq_pop(train, history):
    return Counter(action for action, _, _ in history)


def score_recent(train, history):
    times = sorted({time for _, time, _ in history}, reverse=True)
    return {action: 1 / (1 + times.index(time)) for action, time, _ in history}


def score_first_order(train, history):
    scores = Counter()
    for train_history in get_histories(train):
        for action, time, _ in train_history:
            previous = get_last_actions([event for event in train_history if event[1] < time])
            for last_action in get_last_actions(history):
                scores[action] += (
                    previous.count(last_action)
                    / max(len(previous), 1)
                    / len(get_last_actions(history))
                )
    return scores


def score_sequential_rules(train, history):
    scores = Counter()
    for train_history in get_histories(train):
        for action, time, session in train_history:
            previous = [a for a, t, s in train_history if t < time and s == session][::-1][:10]
            for last_action in get_last_actions(history):
                scores[action] += sum(
                    1 / d for d, a in enumerate(previous, 1) if a == last_action
                ) / len(get_last_actions(history))
    return scores


def score_vstan(train, history, hyper):
    """Compute VSTAN's scores, for a log small enough that every session is a neighbour."""

    def split_sessions(events):
        return [
            [e for e in events if e[2] == session] for session in sorted({e[2] for e in events})
        ]

    *user_sessions, current = split_sessions(history)
    now = history[-1][1]
    length = min(max(len(current), round(hyper.padding)), session_knn.MAX_SESSION_EVENTS)
    lags = {
        action: steps for steps, (action, _, _) in reversed(list(enumerate(history[::-1][:length])))
    }
    train_sessions = [
        s for events in get_histories(train) for s in split_sessions(events) if s[-1][1] <= now
    ]
    votes = Counter()
    for session, boost in [(s, 1) for s in train_sessions] + [
        (s, hyper.own_boost) for s in user_sessions
    ]:
        actions = [action for action, _, _ in session]
        if shared := lags.keys() & set(actions):
            similarity = sum(exp(-lags[a] / hyper.position) for a in shared) / sqrt(len(actions))
            similarity *= boost * exp((session[-1][1] - now) / DAY / hyper.age_days)
            anchor = min(shared, key=lags.get)
            anchor_index = max(index for index, action in enumerate(actions) if action == anchor)
            for action in set(actions):
                step = min(
                    (index - anchor_index for index, a in enumerate(actions) if a == action),
                    key=lambda s: (abs(s), -s),
                )
                if abs(step) <= session_knn.MAX_VOTE_DISTANCE:
                    distance_weight = (
                        exp(-(step - 1) / hyper.distance)
                        if step > 0
                        else hyper.backward * exp(step / hyper.distance)
                    )
                    is_seen = action < len(train.actions)
                    idf = (
                        log(max(train.n_sessions / train.events_per_action[action], 1))
                        if is_seen
                        else 0
                    )
                    votes[action] += (
                        similarity
                        * distance_weight
                        * exp(-lags[anchor] / hyper.anchor)
                        * (1 + hyper.idf * idf)
                    )
    scores = Counter({action: vote / votes.total() for action, vote in votes.items()})
    scores.update(
        {action: hyper.reminder * value for action, value in score_recent(train, history).items()}
    )
    return scores
