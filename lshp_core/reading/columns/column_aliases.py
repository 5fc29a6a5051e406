"""Common names of the user, action and time columns, and a ranking of column names by role."""

import re
import unicodedata

import pyarrow as pa

from lshp_core.events import column_ops

# Tiers of names, best first. Within a tier the order breaks ties between equally usable columns.
_USER = (
    "user userid userfullname case:concept:name distinctid customerid customer visitorid visitor "
    "uid studentid student learnerid learner memberid member accountid account personid person "
    "playerid player shopperid shopper buyerid buyer reviewerid subscriberid patientid patient "
    "userpseudoid domainuserid amplitudeid anonymousid fullvisitorid clientid client username "
    "useruuid userkey userno email deviceid networkuserid cookieid cookie actor actorid who login "
    "benutzer nutzer kunde utilisateur usuario cliente utente gebruiker",
    "caseid case traceid",
    "sessionid session usersession visitid visit domainsessionid sessionkey",
    "host remotehost remoteaddr clientip cip ipaddress ip",
)
_ACTION = (
    "action concept:name event:concept:name activity eventcontext actionname "
    "activityname eventname eventtype event "
    "actiontype activitytype actionid behaviortype behaviourtype behavior behaviour "
    "aktion aktivitat ereignis evenement activite accion evento actividad acao azione actie",
    "pageurlpath pagepath page path urlpath url pageurl pagelocation uri requesturi csuristem "
    "request pagetitle pagename screenname screen",
    "item itemname productname product itemid productid sku asin articleid article contentid "
    "content videoid video movieid movie trackid track song stepid step lesson venueid venue "
    "locationid place description stockcode artikel produkt produit producto",
    "verb operation task type name title label category what eventid",
)
_TIME = (
    "timestamp time:timestamp event:time:timestamp eventtimestamp eventtime "
    "datetime time derivedtstamp collectortstamp "
    "ts eventdatetime occurredat completetimestamp starttimestamp starttime timecreated createdat "
    "date eventdate when zeitstempel zeitpunkt zeit uhrzeit datum horodatage heure fecha hora data",
)
_KEYWORDS = {
    "user": {"user", "customer", "visitor", "student", "learner", "member", "client", "account"},
    "action": {"action", "event", "activity", "page", "url", "item", "product", "step", "screen"}
    | {"article", "content", "video"},
    "time": {"time", "timestamp", "tstamp", "datetime", "date", "ts", "at", "epoch", "day"},
}
# Keywords that mark a column as a property of the user or the event, and exclude it from the role.
_EXCLUDED_KEYWORDS = {
    "user": {"agent", "type", "affected", "segment", "group", "country", "age", "count", "is"},
    "action": {
        "count",
        "value",
        "price",
        "params",
        "version",
        "referrer",
        "duration",
        "is",
        "session",
    },
    "time": {"first", "signup", "birth", "registered", "registration", "joined", "creation"}
    | {"previous", "upload", "processed", "export", "exported", "etl", "duration", "spent", "user"}
    | {"load", "loaded", "ingested", "ingestion", "inserted", "updated", "modified", "synced"}
    | {"received", "imported", "extracted", "processing", "stored", "session"},
}
_TIERS = {"user": _USER, "action": _ACTION, "time": _TIME}
# The tier of a name that only contains a keyword: after the first tier, and before the most
# generic.
_KEYWORD_TIERS = {"user": 0.5, "action": 2.5, "time": 0.5}
GENERIC_ACTION_TIER = 3
# Columns that identify a user before sign-in (device) and after it (account).
_DEVICE_ALIASES = (
    "anonymousid anonid deviceid userpseudoid domainuserid cookieid cookie visitorid clientid"
)
_ACCOUNT_ALIASES = "user userid customerid accountid memberid personid uid username"
_EVENT_ID_ALIASES = ("insertid", "messageid", "uuid", "eventuuid", "eventid")

ROLES = tuple(_TIERS)
Rank = tuple[float, int]
UNKNOWN: Rank = (9, 0)


def split_words(name: str) -> list[str]:
    unaccented = unicodedata.normalize("NFKD", name).translate(dict.fromkeys(range(0x300, 0x370)))
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", unaccented).lower())


def normalize_name(name: str) -> str:
    """Return `name` in lower case, without spaces, accents and punctuation."""
    return "".join(split_words(name)) or name


_RANKS = {
    role: {
        normalize_name(name): (tier, index)
        for tier, names in enumerate(tiers)
        for index, name in enumerate(names.split())
    }
    for role, tiers in _TIERS.items()
}


def has_excluded_keyword(role: str, name: str) -> bool:
    return not _EXCLUDED_KEYWORDS[role].isdisjoint(split_words(name))


def find_device_column(names: list[str]) -> str | None:
    by_key = {normalize_name(name.rpartition(".")[2]): name for name in reversed(names)}
    return next((by_key[alias] for alias in _DEVICE_ALIASES.split() if alias in by_key), None)


def list_event_id_columns(names: list[str]) -> list[str]:
    """Return those of `names` that may hold an event's id, the likeliest first."""
    keys = {name: normalize_name(name.rpartition(".")[2]) for name in names}
    return [name for alias in _EVENT_ID_ALIASES for name in names if keys[name] == alias]


def find_filled_column(data: pa.Table, names: str) -> column_ops.Column | None:
    """Return the first non-empty column that matches one of the space-separated `names`."""
    keys = set(map(normalize_name, names.split()))
    columns = (data[name] for name in data.column_names if normalize_name(name) in keys)
    return next((column for column in columns if any(column_ops.sample_values(column))), None)


def is_account_column(name: str) -> bool:
    return normalize_name(name.rpartition(".")[2]) in _ACCOUNT_ALIASES.split()


def is_alias(role: str, name: str) -> bool:
    return normalize_name(name) in _RANKS[role]


def rank_name(role: str, name: str) -> Rank:
    """Return the (tier, index) of `name` for `role`: lower is better, and UNKNOWN is no match."""
    ranks = _RANKS[role]
    if normalize_name(name) in ranks:
        return ranks[normalize_name(name)]
    if has_excluded_keyword(role, name):
        return UNKNOWN
    # Strip a nested field's prefix or a unit suffix: "properties.time", "time (UTC)".
    base_name = normalize_name(re.sub(r"\s*[(\[].*[)\]]$", "", name).rpartition(".")[2])
    if base_name in ranks:
        return ranks[base_name][0], ranks[base_name][1] + 100
    if _KEYWORDS[role].isdisjoint(split_words(name)):
        return UNKNOWN
    return _KEYWORD_TIERS[role], 200
