"""Undo and redo history of an analysis's recipes."""

from lshp_core.analysis.recipe import Recipe

_MAX_LENGTH = 100
# Opening a page sets these from None to True, which does not count as an edit.
_AUTOMATIC_FIELDS = ("groups", "comparison", "forecasts")


class RecipeHistory:
    """Undo stack. A step commits only when its recipe is recorded, since loading may fail."""

    def __init__(self) -> None:
        self._recipes: list[Recipe] = []
        self._index = -1
        self._requested_index: int | None = None

    def record_recipe(self, recipe: Recipe) -> None:
        """Record `recipe` as the current one. A new edit discards the redo steps."""
        if self._requested_index is not None and self._is_recipe_at(self._requested_index, recipe):
            self._index = self._requested_index
            self._requested_index = None
        if self._recipes and self._is_recipe_at(self._index, recipe):
            return
        self._recipes = [*self._recipes[: self._index + 1], recipe][-_MAX_LENGTH:]
        self._index = len(self._recipes) - 1
        self._requested_index = None

    def can_step(self, offset: int) -> bool:
        return 0 <= self._get_start_index() + offset < len(self._recipes)

    def request_step(self, offset: int, current: Recipe) -> Recipe:
        """Return the recipe to apply: `offset` is -1 to undo, and 1 to redo."""
        self._requested_index = self._get_start_index() + offset
        return _fill_automatic_fields(self._recipes[self._requested_index], current)

    def cancel_step(self) -> None:
        self._requested_index = None

    def _is_recipe_at(self, index: int, recipe: Recipe) -> bool:
        return _fill_automatic_fields(self._recipes[index], recipe) == recipe

    def _get_start_index(self) -> int:
        return self._index if self._requested_index is None else self._requested_index


def _fill_automatic_fields(recipe: Recipe, current: Recipe) -> Recipe:
    unset = [name for name in _AUTOMATIC_FIELDS if getattr(recipe.report, name) is None]
    return recipe.edit(report={name: getattr(current.report, name) for name in unset})
