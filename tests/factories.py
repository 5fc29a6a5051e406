"""Factories and Hypothesis strategies for small test logs."""

import io
import zipfile

import pandas as pd
from hypothesis import strategies as st

from lshp_core import read_log

START = pd.Timestamp("2024-03-01")


def make_frame(events):
    """Return a DataFrame of `events`, which are (user, action, minutes after START) tuples."""
    frame = pd.DataFrame(events, columns=["user", "action", "time"])
    return frame.assign(time=START + pd.to_timedelta(frame["time"], unit="min"))


def make_log(events, **options):
    return read_log(make_frame(events), **{"session_gap": "30m"} | options)


@st.composite
def generate_event_lists(draw, users="uvw", actions="abcd", max_length=10):
    """Draw event lists with ties, gaps of exactly the session gap, and long gaps."""
    gaps = st.sampled_from([0, 0, 0.25, 1, 2, 7, 29, 30, 31, 200, 3000])
    events = [(users[0], actions[0], 0), (users[0], draw(st.sampled_from(actions)), 3)]
    for user in users[: draw(st.integers(1, len(users)))]:
        minutes = 3
        for gap, action in draw(
            st.lists(st.tuples(gaps, st.sampled_from(actions)), max_size=max_length)
        ):
            minutes += gap
            events.append((user, action, minutes))
    return events


_BROWSER = "Mozilla/5.0 (X11; Linux x86_64; rv:120.0) Gecko/20100101 Firefox/120.0"
_REQUESTS = [
    ("/shop?ref=1", 200, _BROWSER),
    ("/logo.PNG?v=2", 200, _BROWSER),
    ("/static/app.js", 200, _BROWSER),
    ("/gone", 404, _BROWSER),
    ("/shop", 200, "Mozilla/5.0 (compatible; Googlebot/2.1)"),
]
ACCESS_LOG = "".join(
    f'192.0.2.{n} - - [14/Mar/2024:09:0{k}:00 +0000] "GET {url} HTTP/1.1" '
    f'{status} 5 "-" "{agent}"\n'
    for n in range(10)
    for k, (url, status, agent) in enumerate(_REQUESTS)
)


def make_zip(members):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return data.getvalue()
