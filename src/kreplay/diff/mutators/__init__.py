"""Mutators: each makes variants of an incident by changing one thing about its window.

There are two sets. `values`, `names`, `history` and `world` make the numbered variants, from the recorded incident.
Users keep those numbers and descriptions in commands and settings, so their order and wording must not change.
`catalog` lists the others, which have no numbers and also work on a window that was edited before.

This package runs no build. It may import the rest of `kreplay.diff`, `kreplay.formats`, `kreplay.model`, and the
tap's definitions of what it records.
"""
