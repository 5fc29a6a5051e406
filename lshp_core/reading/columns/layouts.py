"""Export layouts of known tools. To support another tool, add an entry to LAYOUTS.

Column matching ignores case and punctuation, so `context.page.path` matches `context_page_path`. In
a field, "a|b" selects the first of those columns that has a value.
"""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

from lshp_core.events.log_types import CASES, WEB


class Layout(NamedTuple):
    title: str
    required_columns: tuple[str, ...]  # the columns that identify the layout
    time: str  # the first alternative that is mostly non-empty; "a+b" is a date and a time of day
    user: str
    device: str = ""  # fallback user id before sign-in
    distinct_id: str = ""  # an id that equals the device id while the user is anonymous
    alias: str = ""  # an earlier `distinct_id` of the user, on the row that signs them in
    forwarded: str = ""  # the client's address, where `device` may be a proxy's
    account_home: str = ""  # the system within which `user` is unique
    null_ids: tuple[str, ...] = ()  # further spellings of a missing user or device id
    has_anonymous_rows: bool = False  # whether the tool omits the id by design
    reserved_columns: tuple[str, ...] = ()  # only "$" distinguishes these from custom properties
    event_id: str = ""  # where its name is not one of the standard ones
    order: tuple[str, ...] = ()  # the columns that order tied events, most significant first
    has_row_order: bool = False  # whether tied events are in the order of the rows
    event: str = ""
    page: str = ""  # action name of page views and of rows without an event
    page_views: tuple[str, ...] = ()
    item: str = ""  # appended to the event name
    pings: tuple[str, ...] = ()  # events that the tracker sends automatically
    # Rows that accompany another row's event: by column name, a regular expression for the value.
    redundant_rows: tuple[Mapping[str, str], ...] = ()
    # The event of a warehouse's table that has no event column, by the table's name.
    table_events: Mapping[str, str] = MappingProxyType({})
    is_utc: bool = False  # according to the tool's documentation
    is_local: bool = False  # whether its epochs count the site's wall-clock time, and not UTC
    kind: str | None = None
    json_columns: tuple[str, ...] = ()  # columns that contain JSON objects as text
    nested_events: str = ""  # the field of each record that holds its list of events
    # By field name, a regular expression whose `part` group extracts the value.
    patterns: Mapping[str, str] = MappingProxyType({})
    # For a missing or translated header: the valid column counts, and by column index (negative
    # from the right) the column's name and a regular expression that its values match.
    widths: tuple[int, ...] = ()
    columns_by_index: Mapping[int, tuple[str, str]] = MappingProxyType({})


_ANY, _UUID = ".*", "[0-9a-fA-F-]{36}"
_CASE = "case:concept:name|case_id|case|case_key"
_ACTIVITY = "concept:name|event concept:name|activity|activity_name|activity_en|activity_id|event"

LAYOUTS = {
    "ga4": Layout(
        "Google Analytics 4",
        required_columns=("event_name|name", "event_timestamp|timestamp", "user_pseudo_id"),
        time="event_timestamp|timestamp",  # Fivetran's table drops the prefix "event_"
        user="user_id",
        device="user_pseudo_id",
        has_anonymous_rows=True,  # under consent mode
        order=("batch_page_id", "batch_ordering_id", "batch_event_index"),
        event="event_name|event|name",
        page="event_params.page_location|param_page_location|page_location|page_path"
        "|event_params.firebase_screen|param_firebase_screen|event_params.firebase_screen_class",
        page_views=("page_view", "screen_view"),
        pings=("scroll", "user_engagement", "session_start", "first_visit"),
        is_utc=True,
        kind=WEB,
        json_columns=(
            "event_params",
            "user_properties",
            "device",
            "geo",
            "traffic_source",
            "ecommerce",
        ),
    ),
    "amplitude": Layout(
        "Amplitude",
        required_columns=(
            "event_type",
            "event_time",
            "amplitude_id|server_upload_time|client_event_time",
        ),
        time="event_time",
        user="user_id",
        device="device_id|amplitude_id",
        event="event_type",
        page="event_properties.[Amplitude] Page Path|event_properties.[Amplitude] Page URL"
        "|event_properties.[Amplitude] Page Location|event_properties.[Amplitude] Screen Name",
        page_views=("[Amplitude] Page Viewed", "[Amplitude] Screen Viewed"),
        pings=("session_start", "session_end", "$identify", "$groupidentify"),
        is_utc=True,
        kind=WEB,
        json_columns=("event_properties", "user_properties"),
    ),
    "posthog": Layout(
        "PostHog",
        required_columns=("event", "distinct_id", "timestamp"),
        time="timestamp",
        user="person_id|distinct_id",
        device="properties.$anon_distinct_id|properties.$device_id",
        distinct_id="distinct_id",
        alias="properties.$anon_distinct_id",
        event="event",
        page="properties.$pathname|properties.$current_url|properties.$screen_name",
        page_views=("$pageview", "$screen"),
        pings=(
            "$pageleave",
            "$web_vitals",
            "$feature_flag_called",
            "$identify",
            "$set",
            "$create_alias",
            "$groupidentify",
            "$merge_dangerously",
        ),
        is_utc=True,
        kind=WEB,
        json_columns=("properties",),
    ),
    "mixpanel": Layout(
        "Mixpanel",
        required_columns=(
            "event|event_name",
            "properties.distinct_id|distinct_id",
            "properties.time|time",
        ),
        time="properties.time|time",
        user="properties.$user_id|$user_id|mp_reserved_user_id|properties.distinct_id|distinct_id",
        device="properties.$device_id|device_id",
        distinct_id="properties.$user_id|$user_id|mp_reserved_user_id|properties.distinct_id|distinct_id",
        alias="properties.$anon_distinct_id|properties.$anon_id",
        reserved_columns=("properties.$user_id", "$user_id"),
        event="event|event_name",
        page="properties.current_url_path|properties.$current_url|current_url_path|current_url",
        page_views=("$mp_web_page_view",),
        pings=("$mp_scroll", "$identify", "$create_alias", "$merge"),
        kind=WEB,
        json_columns=("properties",),
        patterns={
            "distinct_id": r"^(?:\$device:)?(?P<part>.*)",
            "device": r"^(?:\$device:)?(?P<part>.*)",
        },
    ),
    "segment": Layout(
        "Segment",
        required_columns=(
            "anonymous_id",
            "timestamp",
            "message_id|received_at|original_timestamp|sent_at",
        ),
        time="timestamp|original_timestamp",
        user="user_id",
        device="anonymous_id",
        event_id="message_id|id",
        event="event_text|event|type",
        page="properties.path|path|context.page.path|properties.url|url|name",
        page_views=("page", "screen"),
        pings=("identify", "alias", "group"),
        table_events={
            "identifies": "identify",
            "aliases": "alias",
            "groups": "group",
            "pages": "page",
            "screens": "screen",
        },
        is_utc=True,
        kind=WEB,
        json_columns=("properties", "context"),
    ),
    "snowplow": Layout(
        "Snowplow",
        required_columns=("event|event_name", "derived_tstamp|collector_tstamp"),
        time="derived_tstamp|collector_tstamp",
        user="user_id",
        device="domain_userid|network_userid",
        event="se_action|event_name|event",
        page="page_urlpath|page_url",
        page_views=("page_view",),
        pings=("page_ping",),
        is_utc=True,
        kind=WEB,
        widths=(131,),
        columns_by_index={
            0: ("app_id", _ANY),
            1: ("platform", _ANY),
            3: ("collector_tstamp", r"\d{4}-\d\d-\d\d.*"),
            5: ("event", _ANY),
            6: ("event_id", _UUID),
            12: ("user_id", _ANY),
            15: ("domain_userid", _ANY),
            17: ("network_userid", _ANY),
            18: ("geo_country", _ANY),
            29: ("page_url", _ANY),
            30: ("page_title", _ANY),
            35: ("page_urlpath", _ANY),
            53: ("se_category", _ANY),
            54: ("se_action", _ANY),
            55: ("se_label", _ANY),
            57: ("se_value", _ANY),
            77: ("useragent", _ANY),
            123: ("domain_sessionid", _ANY),
            124: ("derived_tstamp", _ANY),
            126: ("event_name", _ANY),
        },
    ),
    "matomo": Layout(
        "Matomo",
        required_columns=("visitorId", "actionDetails.timestamp"),
        time="actionDetails.timestamp",
        user="userId",
        device="visitorId|idVisit",  # `visitorId` is false where visitor profiles are disabled
        null_ids=("false", "False", "0"),
        is_local=True,
        event="actionDetails.eventAction|actionDetails.goalName|actionDetails.type",
        page="actionDetails.url|actionDetails.pageTitle",
        page_views=("action",),
        kind=WEB,
        nested_events="actionDetails",
    ),
    "matomo-table": Layout(
        "Matomo's table of actions",
        required_columns=("idvisitor", "server_time", "idaction_url"),
        time="server_time",
        user="user_id",
        device="idvisitor",
        event="name|url|idaction_url|idaction_name",  # the first two are joined from log_action
        is_utc=True,
    ),
    "moodle": Layout(
        "Moodle's log report",
        required_columns=("Time", "User full name", "Event context"),
        time="Time",
        user="Description",  # which is in English whatever the site's language
        device="User full name",
        has_anonymous_rows=True,
        event="Event context",
        patterns={"user": r"""^(?:The u|U)ser with (?:the )?id ['"]?(?P<part>[1-9]\d*)"""},
        widths=(9, 10),  # a site-wide report has the course as an extra first column
        columns_by_index={
            -9: ("Time", r".*\d:\d\d.*"),
            -8: ("User full name", _ANY),
            -6: ("Event context", _ANY),
            -4: ("Event name", _ANY),
            -3: ("Description", _ANY),
            -2: ("Origin", "(?i)web|ws|cli|restore"),
        },
    ),
    "moodle-table": Layout(
        "Moodle's log table",
        required_columns=("eventname", "userid", "timecreated", "contextinstanceid|contextid|crud"),
        time="timecreated",
        user="userid",
        null_ids=("0", "-1"),  # nobody is signed in; the system acts
        has_anonymous_rows=True,
        event="eventname",
    ),
    "xapi": Layout(
        "xAPI",
        required_columns=("verb.id", "object.id", "timestamp|stored"),
        time="timestamp|stored",
        user="actor.account.name|actor.mbox|actor.mbox_sha1sum|actor.openid|actor.name",
        account_home="actor.account.homePage",
        event_id="id",
        event="verb.id",
        item="object.id",
        patterns={"event": r"(?P<part>[^/#]+)/?$", "user": "^(?:mailto:)?(?P<part>.*)"},
    ),
    "open-edx": Layout(
        "Open edX",
        required_columns=("event_type", "event_source", "time", "username"),
        time="time",
        user="username",
        device="ip",
        event="name|event_type",
        pings=("page_close",),
        # The server's problem_check is the answer. The browser and the request log it again.
        redundant_rows=(
            {"event_source": "browser", "event_type": "problem_check|problem_graded"},
            {"event_source": "server", "event_type": "/.*/problem_check"},
        ),
        is_utc=True,
        kind=WEB,
    ),
    "process": Layout(
        "a process log",
        required_columns=(_CASE, _ACTIVITY),
        time="time:timestamp|event time:timestamp|complete timestamp|complete time|end timestamp"
        "|end time",
        user=_CASE,
        has_row_order=True,
        event=_ACTIVITY,
        kind=CASES,
    ),
    "w3c": Layout(
        "an IIS or CloudFront access log",
        required_columns=("cs-uri-stem", "c-ip", "date", "time"),
        time="date+time",
        user="cs-username",
        device="c-ip",
        forwarded="x-forwarded-for|cs(X-Forwarded-For)|OriginalIP",
        page="cs-uri-stem",
        is_utc=True,
        kind=WEB,
    ),
    "access-log": Layout(
        "a web server's access log",
        required_columns=("host", "authuser", "time", "url"),
        time="time",
        user="authuser",
        device="host",
        forwarded="forwarded",
        page="url",
        kind=WEB,
    ),
    "nginx": Layout(
        "an access log in nginx's variables",
        required_columns=("remote_addr", "time_iso8601|time_local", "request_uri|request|uri"),
        time="time_iso8601|time_local",
        user="remote_user",
        device="remote_addr",
        forwarded="http_x_forwarded_for|x_forwarded_for|http_x_real_ip",
        page="request_uri|request|uri",
        kind=WEB,
        patterns={"page": r"^(?:[A-Z]+ )?(?P<part>\S+)"},
    ),
}
NO_LAYOUT = "none"
EVENT_LISTS = {layout.nested_events for layout in LAYOUTS.values()} - {""}
