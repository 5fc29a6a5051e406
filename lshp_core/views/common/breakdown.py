"""Splitting of users by an attribute or by the recipe's segments, for funnels and retention."""

import pandas as pd

from lshp_core.analysis import distributed, shared_tasks
from lshp_core.analysis.analysis import Analysis
from lshp_core.analysis.options import ALL_SEGMENTS
from lshp_core.analysis.tasks import Task
from lshp_core.events.attributes import bin_at_median, format_condition
from lshp_core.events.cleaning import resolve_spelling
from lshp_core.runtime.errors import InputError
from lshp_core.runtime.jit import BoolArray

MAX_GROUPS = 8


def build_group_masks_task(analysis: Analysis, by: str) -> Task[dict[str, BoolArray]]:
    """Return a task that maps each group's name to a mask over the applied segment's users."""
    distributed.reject_if_distributed(analysis, "break users down")
    if by != ALL_SEGMENTS:
        return Task(
            split_by_attribute,
            shared_tasks.build_user_attributes_task(analysis),
            by,
            label="Dividing the users",
        )
    segments = analysis.recipe.segments[:MAX_GROUPS]
    applied = analysis.recipe.applied_segment
    if not segments:
        raise InputError("There is no segment to break it down by yet.", "by")
    applied_mask = (
        shared_tasks.build_member_mask_task(analysis, applied.conditions) if applied else None
    )
    member_masks = (
        shared_tasks.build_member_mask_task(analysis, segment.conditions) for segment in segments
    )
    return Task(
        _split_by_segment, tuple(segment.name for segment in segments), applied_mask, *member_masks
    )


def split_by_attribute(
    attributes: pd.DataFrame, name: str, include_other: bool = True
) -> dict[str, BoolArray]:
    name = resolve_spelling([name], attributes.columns.astype(str))[0]
    if name not in attributes:
        raise InputError(
            f"Users have no attribute “{name}”. They have {', '.join(attributes) or 'none'}.", "by"
        )
    values = bin_at_median(attributes[name])
    top_values = values.value_counts().index[:MAX_GROUPS]
    masks = {format_condition(name, value): (values == value).to_numpy() for value in top_values}
    other_mask = ~values.isin(top_values).to_numpy()
    return masks | ({"Other or unknown": other_mask} if include_other and other_mask.any() else {})


def _split_by_segment(
    names: tuple[str, ...], applied_mask: BoolArray | None, *member_masks: BoolArray
) -> dict[str, BoolArray]:
    return {
        name: mask if applied_mask is None else mask[applied_mask]
        for name, mask in zip(names, member_masks, strict=True)
    }
