"""Recipes with tiny networks, which train in a moment."""

from dataclasses import replace

from tmnf.training import recipes


def small_recipe(size_log2, **changes):
    context = recipes.Recipe("n0", 0, recipes.context_stages(20, 8, 3, (8,)), {}, 2, 2000, (0.7, 0.3))
    field = recipes.field_stages(size_log2, 20, 3, 1, 8, 6 if size_log2 == 3 else 3)
    return replace(recipes.with_field(context, size_log2, field, 2, 700, 40, 2.5) if size_log2 else context, **changes)
