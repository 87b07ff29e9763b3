"""The recipes of all valid streams of format version 2, by name."""

from suite import attributes, coordinates, encodes, frames, framing, groups, paper, scans

FROM_STATES = (
    frames.RECIPES
    | coordinates.RECIPES
    | groups.RECIPES
    | paper.RECIPES
    | framing.RECIPES
    | attributes.RECIPES
    | scans.RECIPES
)
"""These give the same bytes on any machine."""
VALID = encodes.RECIPES | FROM_STATES | attributes.ENCODES
