"""A collection of recipes for valid streams."""

from collections.abc import Callable

Recipe = Callable[[], bytes]


class Recipes(dict[str, Recipe]):
    """Each function makes one stream, and its docstring is the purpose that the manifest gives."""

    def add(self, make: Recipe) -> Recipe:
        self[make.__name__] = make
        return make
