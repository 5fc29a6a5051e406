import re

import pandas as pd
import pytest
from factories import make_frame, make_log

from lshp_core import Analysis, read_log
from lshp_core.export.report import render_report
from lshp_core.export.text_redaction import TextRedactor
from lshp_core.reading.formats.decompression import format_title

USER_IDS = ["alice", "Bo Lin", "kim@example.org", "shopper-0017", "7f3a9c", "48213", "9001234567"]


@pytest.fixture(scope="module")
def redact():
    events = [(user, "Step 12", 0) for user in [*USER_IDS, *range(1, 300), "excluded"]]
    events += [(user, f"/orders/{user}/list", 1) for user in range(1, 300)]
    events += [(user, f"/item/{user % 40 + 1}", 2) for user in range(1, 300)]
    return TextRedactor(make_log(events, exclude_users="excluded")).redact_name


@pytest.mark.parametrize(
    ("name", "secret"),
    [
        ("/profile/alice", "alice"),
        ("Message to ALICE", "ALICE"),
        ("/p/Bo%20Lin/photos", "Lin"),
        ("/unsubscribe?to=kim%40example.org", "kim"),
        ("export_shopper-0017.csv", "0017"),
        ("/s/7f3a9c", "7f3a9c"),
        ("/x/48213", "48213"),
        ("call9001234567", "9001234567"),
        ("/profile/17", "17"),
        ("The user with id=3; user_id=17", "17"),
        ("/orders/17/list", "17"),
        ("17.csv", "17"),
        ("/users/55501/edit", "55501"),
        ("/blocked/excluded", "excluded"),
    ],
)
def test_user_id_inside_a_name_is_redacted(redact, name, secret):
    assert secret not in redact(name) and "[user " in redact(name)


@pytest.mark.parametrize(
    "name", ["Step 12", "/item/17", "Malice", "/users/new", "100%25", "Q3 2024"]
)
def test_names_without_user_ids_are_unchanged(redact, name):
    assert redact(name) == name


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("/reset?token=s3cret&email=eve%40example.net", "/reset?token=#&email=#"),
        ("/search?q=Jane Doe or /help", "/search?q=# or /help"),
        ("/search?q=tom%26jerry", "/search?q=#&#"),
        ("/open?s3cret", "/open?#"),
        ("/callback#access_token=s3cret", "/callback#access_token=#"),
        ("/cart;jsessionid=s3cret", "/cart;jsessionid=#"),
        ("Mail to Eve.O'Neil+shop@example.net", "Mail to #"),
        ("https://eve:s3cret@intranet/login", "https://#@intranet/login"),
        ("Login from 192.0.2.44", "Login from #"),
        ("Login from 2001:db8:85a3::8a2e:370:7334", "Login from #"),
        ("/confirm/9f86d081884c7d659a2f", "/confirm/#"),
        ("/doc/123e4567-e89b-12d3-a456-426614174000/edit", "/doc/#/edit"),
    ],
)
def test_query_values_addresses_and_tokens_are_redacted(redact, name, expected):
    assert re.sub(r"\[value [A-Z]+\]", "#", redact(name)) == expected


def test_redacted_names_stay_distinct(redact):
    names = ["/see/alice", "/see/ALICE", "/see/%61lice", "/see/Bo Lin", "/a?x=1", "/a?x=2"]
    assert len(set(map(redact, names))) == len(names)


def test_value_is_shown_only_if_five_users_share_it():
    frame = make_frame([(f"u{index}", "Home", index) for index in range(10)])
    frame["city"] = ["Lyon"] * 5 + ["Sark"] * 4 + ["Home"]
    redact = TextRedactor(read_log(frame)).redact_name
    names = ["city = Lyon", "Lyon", "Home", "city = Sark", "Sark"]
    assert list(map(redact, names)) == [*names[:3], "city = [value A]", "[value A]"]


def test_rare_action_repeated_in_another_column_is_shown():
    frame = make_frame([("u1", "Verified", 0), ("u2", "Closed", 1)])
    log = read_log(frame.assign(status=frame["action"]), action="action")
    assert TextRedactor(log).redact_name("Verified") == "Verified"


def test_short_user_ids_are_not_redacted_in_prose():
    log = make_log([(user, "Home", 0) for user in ("a", "the", "12", "2024", "visit", "shopper-7")])
    redact = TextRedactor(log).redact_prose
    sentence = "Does the model fit? In a visit of 2024, 12 users (1,012) came back at 10:30:15."
    assert redact(sentence) == sentence
    assert redact("No shopper-7 did “/of/a”.") == "No [user B] did “/of/[user A]”."


def test_report_contains_no_user_id_in_actions_groups_title_or_skipped_files(tmp_path):
    users = [f"person{n:02}x" for n in range(40)]
    for n, user in enumerate(users):
        steps = ["/home", f"/see/{users[n % 2]}", f"/follow/{users[n % 2]}", f"/me/{user}"]
        events = [
            (user, step, 999 * session + k) for session in range(3) for k, step in enumerate(steps)
        ]
        make_frame(events).to_csv(tmp_path / f"{user}.csv", index=False)
    files = sorted(tmp_path.iterdir())
    (tmp_path / "person99x.txt").write_text("plan,price\nfree,0\n")
    friends = pd.DataFrame({"user": users, "friend": users[:2] * 20})
    analysis = Analysis(
        tmp_path,
        labels=friends,
        reading={"exclude_actions": f"/me/{users[5]}"},
        title=files[0].name,
        goal=f"/follow/{users[0]}",
        user=users[3],
        segment=f"did not /me/{users[7]} and user != {users[9]}",
        report={"groups": True},
    )
    body, body_with_ids = (
        render_report(analysis.edit(report={"with_ids": with_ids})) for with_ids in (False, True)
    )
    assert "friend = [user " in body and body.count("Left out") == 1
    assert "Left out: There are too few users to compare" in body
    missing_goal_report = render_report(analysis.edit(goal=f"/me/{users[7]}"))
    assert (
        "The segment has no action “/me/[user " in missing_goal_report
        and users[7] not in missing_goal_report
    )
    assert not any(user in body for user in [*users, "person99x"])
    assert "/see/[user A]" in body.replace("[user B]", "[user A]")
    assert "person99x" in body_with_ids and f"/see/{users[0]}" in body_with_ids
    assert format_title(files) == "40 files"
