"""A simulated shop in a steady state, with lower traffic at weekends."""

import numpy as np
import pandas as pd


def simulate_steady_shop(seed, days=84.4, arrivals=120, daily_noise=0.05):
    """Simulate events. Daily arrivals are Poisson, with log-normal noise of SD `daily_noise`."""
    rng = np.random.default_rng(seed)
    warm_up_days = 60
    dates = np.arange(-warm_up_days, int(days) + 1)
    sizes = rng.poisson(
        arrivals * np.where(dates % 7 < 5, 1.15, 0.6) * rng.lognormal(0, daily_noise, len(dates))
    )
    arrival_days = np.repeat(dates, sizes) + rng.random(sizes.sum())
    users = np.repeat(np.arange(len(arrival_days)), rng.geometric(0.35, len(arrival_days)))
    session_starts = arrival_days[users] + (np.diff(users, prepend=-1) == 0) * rng.exponential(
        6, len(users)
    )
    lengths = rng.geometric(0.25, len(users))
    sessions = np.repeat(np.arange(len(users)), lengths)
    positions = np.arange(len(sessions)) - np.repeat(np.cumsum(lengths) - lengths, lengths)
    actions = np.array([f"Page {k}" for k in range(20)], object)[
        (20 * rng.random(len(sessions)) ** 2).astype(int)
    ]
    has_cart, buys = (
        (rng.random(len(users)) < probability)[sessions] & (lengths[sessions] > 2)
        for probability in (0.25, 0.5)
    )
    n_remaining = lengths[sessions] - positions
    actions[has_cart & (n_remaining == 2)], actions[has_cart & buys & (n_remaining == 1)] = (
        "Cart",
        "Purchase",
    )
    times = session_starts[sessions] + positions / 1440
    frame = pd.DataFrame(
        {
            "user": users[sessions],
            "action": actions,
            "time": pd.Timestamp("2024-03-01") + pd.to_timedelta((times * 86_400).round(), "s"),
            "device": np.where(users[sessions] % 2, "phone", "desktop"),
        }
    )
    return frame[(times >= 0) & (times < days)].sort_values("time", ignore_index=True)
