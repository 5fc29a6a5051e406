"""A dense, quadratic-time reference implementation of docs/model.md."""

from math import exp, log

import numpy as np
from scipy import optimize

from lshp_core.text.durations import MODEL_UNIT

EPSILON = 0.01


class NaiveHawkes:
    def __init__(self, event_log, settings, beta_m, beta_s):
        self.settings = settings
        self.beta_m = beta_m
        self.beta_s = beta_s
        self.n = len(event_log.actions)
        self.gap = event_log.session_gap / MODEL_UNIT
        self.end = (event_log.end - event_log.start) / MODEL_UNIT
        self.users = []  # per user, a list of (action, time, session)
        for start, stop in zip(event_log.user_offsets, event_log.user_offsets[1:], strict=False):
            events = []
            session = 0
            for i in range(start, stop):
                gap = event_log.times[i] - event_log.times[i - 1]
                session += bool(settings.sessions and i > start and gap > event_log.session_gap)
                time = (event_log.times[i] - event_log.start) / MODEL_UNIT
                events.append((event_log.action_codes[i], time, session))
            self.users.append(events)

    def compute_decayed_counts(self, events, action, time, session):
        """Return each action's decayed count in `session`, and that of `action` before it."""
        counts = np.zeros(self.n)
        habit = 0.0
        for other_action, other_time, other_session in events:
            if other_time < time and other_session == session:
                counts[other_action] += exp(-self.beta_m * (time - other_time))
            elif other_time < time and other_action == action and self.settings.habit:
                habit += exp(-self.beta_s * (time - other_time))
        return counts, habit

    def build_rows(self, with_first=None):
        with_first = self.settings.likelihood == "paper" if with_first is None else with_first
        return [
            (event[0], *self.compute_decayed_counts(events, *event))
            for events in self.users
            for event in events
            if with_first or event[1] > events[0][1]
        ]

    def compute_exposure(self):
        total = 0.0
        session_exposure = np.zeros(self.n)
        habit_exposure = np.zeros(self.n)
        for events in self.users:
            is_paper = self.settings.likelihood == "paper"
            end = events[-1][1] if is_paper else self.end
            total += end - events[0][1]
            for action, time, session in events:
                close = max(t for _, t, s in events if s == session)
                if not self.settings.sessions:
                    close = end
                elif not is_paper:
                    close = min([close + self.gap, end] + [t for _, t, s in events if s > session])
                session_exposure[action] += (1 - exp(-self.beta_m * (close - time))) / self.beta_m
                if self.settings.habit:
                    decayed = exp(-self.beta_s * (close - time)) - exp(-self.beta_s * (end - time))
                    habit_exposure[action] += decayed / self.beta_s
        return total, session_exposure, habit_exposure

    def compute_log_likelihood(self, mu, A, B):
        total, session_exposure, habit_exposure = self.compute_exposure()
        log_rates = sum(
            log(mu[v] + counts @ A[:, v] + B[v] * habit)
            for v, counts, habit in self.build_rows()
            if mu[v] > 0
        )
        return log_rates - total * mu.sum() - session_exposure @ A.sum(axis=1) - habit_exposure @ B

    def compute_objective(self, mu, A, B, eta):
        return -self.compute_log_likelihood(mu, A, B) + eta * A.sum() - EPSILON * np.log(mu).sum()

    def find_optimum(self, eta):
        """Return the minimum objective by SLSQP, on weights scaled to expected event counts."""
        total, session_exposure, habit_exposure = self.compute_exposure()
        rows = self.build_rows()
        optimum = 0.0
        for target in range(self.n):
            x = np.array(
                [[1, habit, *counts] for v, counts, habit in rows if v == target]
                + [[1] + [0] * (self.n + 1)]
            )
            row_weights = np.append(np.ones(len(x) - 1), EPSILON)
            cost = np.array([total, habit_exposure[target], *(session_exposure + eta)])
            x = x[:, x.any(axis=0)] / cost[x.any(axis=0)]

            def compute_value_and_gradient(m, x=x, row_weights=row_weights):
                return m.sum() - row_weights @ np.log(x @ m), 1 - (row_weights / (x @ m)) @ x

            bounds = [(EPSILON / 2, None)] + [(0, None)] * (x.shape[1] - 1)
            options = {"ftol": 1e-14, "maxiter": 5000}
            optimum += optimize.minimize(
                compute_value_and_gradient,
                np.ones(x.shape[1]),
                jac=True,
                method="SLSQP",
                bounds=bounds,
                options=options,
            ).fun
        return optimum
