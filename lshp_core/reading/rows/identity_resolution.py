"""Identity resolution: map device ids to the users who sign in on those devices."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from lshp_core.events import column_ops
from lshp_core.events.column_ops import EncodedColumn

SHARED = ""  # owner value of a device on which several users signed in


class Owners(NamedTuple):
    """The user id, or SHARED, of each device and of each alias. None if the log has no such role."""

    by_device: pd.Series | None = None
    by_alias: pd.Series | None = None


def mask_null_ids(ids: EncodedColumn) -> EncodedColumn:
    """Return `ids` with null literals treated as missing values."""
    return ids.with_names(ids.names.where(~ids.names.isin(column_ops.NULL_LITERALS), ""))


def find_device_owners(users: EncodedColumn, devices: EncodedColumn) -> pd.Series:
    """Return the user id, or SHARED, for each device with at least one signed-in row."""
    has_both_ids = (users.codes >= 0) & (devices.codes >= 0)
    user_codes, device_codes = users.codes[has_both_ids], devices.codes[has_both_ids]
    owner_codes = np.full(len(devices.names), -1)
    owner_codes[device_codes] = user_codes
    owner_codes[device_codes[owner_codes[device_codes] != user_codes]] = len(users.names)
    names = users.names.append(pd.Index([SHARED], dtype=str))
    return pd.Series(names[owner_codes[owner_codes >= 0]], devices.names[owner_codes >= 0])


def merge_owners(partitions: list[Owners]) -> Owners:
    """Merge the owners of `partitions` into those of the full log."""

    def merge_series(parts: tuple[pd.Series, ...]) -> pd.Series:
        groups = pd.concat(parts).groupby(level=0)
        return groups.first().where(groups.nunique() == 1, SHARED)

    return Owners(
        *(
            None if parts[0] is None else merge_series(parts)
            for parts in zip(*partitions, strict=True)
        )
    )


def resolve_aliases(users: EncodedColumn, ids: EncodedColumn, owners: pd.Series) -> EncodedColumn:
    """Return `users`, with the owner in each row whose id in `ids` is an alias of one user."""
    names = pd.Index(owners.reindex(ids.names).fillna(SHARED), dtype=str)
    codes = np.where(ids.to_row_mask(names != SHARED), ids.codes + len(users.names), users.codes)
    all_names = users.names.append(names)
    return EncodedColumn(codes, all_names).with_names(all_names)


def resolve_users(users: EncodedColumn, devices: EncodedColumn, owners: pd.Series) -> EncodedColumn:
    """Return each row's user id, falling back to its device's sole owner, then to the device id."""
    device_ids = devices.names.to_series()
    # Numeric user and device ids may collide, as both can be counters. Equal non-numeric ids are
    # taken to be the same entity.
    numeric_user_ids = owners[owners.str.isdigit()]
    has_collision = (
        device_ids.isin(numeric_user_ids)
        if device_ids.str.isdigit().any()
        else np.zeros(len(device_ids), np.bool_)
    )
    sole_owners = owners[owners != SHARED].reindex(devices.names)
    names = sole_owners.fillna(device_ids.mask(has_collision, "device " + device_ids))
    anonymous_codes = np.where(devices.codes >= 0, devices.codes + len(users.names), -1)
    all_names = users.names.append(pd.Index(names))
    return EncodedColumn(
        np.where(users.codes >= 0, users.codes, anonymous_codes), all_names
    ).with_names(all_names)
