"""The labels that explain a prediction of LSHP+. Several experts may share one."""

REPEAT = "the same again"
BACKTRACK = "went back to it"
HABIT = "habit"
USER_TRANSITION = "for this user, follows"
TRANSITION = "seen after"
CATEGORY = "seen after others like their last"
RELATED = "goes with their recent actions"
NEXT_STEP = "the next thing not yet done"
TRENDING = "trending"
POPULAR = "popular"

# These labels are followed by the name of the last action.
REASONS_WITH_SOURCE = (USER_TRANSITION, TRANSITION)
