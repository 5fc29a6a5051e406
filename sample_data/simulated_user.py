"""Base class of both samples' simulated users: a clock, a preferred hour and an event list."""

import math
from collections.abc import Mapping
from datetime import datetime, timedelta
from random import Random

Row = dict[str, str | int]


def choose_weighted[Option](rng: Random, weights: Mapping[Option, float]) -> Option:
    return rng.choices(list(weights), list(weights.values()))[0]


class SimulatedUser:
    def __init__(
        self, rng: Random, name: str, arrival: datetime, end: datetime, events: list[Row]
    ) -> None:
        self.rng = rng
        self.name = name
        self.now = arrival
        self.end = end
        self.events = events
        self.preferred_hour = choose_weighted(rng, {8.0: 1, 12.5: 2, 16.0: 1, 20.5: 4})
        self.schedule_return(0)

    @property
    def is_observed(self) -> bool:
        return self.now < self.end

    def draw_bernoulli(self, probability: float) -> bool:
        return self.rng.random() < probability

    def record_action(
        self, action: str, seconds: float, sigma: float = 0.7, **details: str
    ) -> None:
        """Append an event, and advance the clock by a log-normal delay of median `seconds`."""
        if self.is_observed:
            time = self.now.isoformat(" ", "seconds")
            self.events.append({"user": self.name, "action": action, "time": time, **details})
        self.now += timedelta(seconds=2 + self.rng.lognormvariate(math.log(seconds), sigma))

    def schedule_return(self, days: float) -> None:
        """Advance about `days` to near `preferred_hour`. Some Fridays shift to Saturday."""
        day = self.now.date() + timedelta(days=int(days))
        if day.weekday() == 4 and self.draw_bernoulli(0.3):
            day += timedelta(days=1)
        hour = timedelta(hours=self.rng.gauss(self.preferred_hour, 2.0))
        earliest = self.now + timedelta(hours=self.rng.uniform(0.7, 4))
        self.now = max(datetime.combine(day, datetime.min.time()) + hour, earliest)
