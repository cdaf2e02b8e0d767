"""Judges a fix by playing an incident and variants of it on the old and the new build. Also shrinks fixtures.

`diff.py` is the entry point. In the order of its work:

- `analysis` and `anomalies` find what is unusual in the fixture, and `cause` proves the cause by experiment.
- `sources`, `constants` and `branches` read the builds' code.
- `variants`, `stacking`, `guided` and `mutators/` make variants, which `search` hands to `trial` and `runner`.
- `assessor`, `plausibility` and `classify` decide what each failure says about the fix.
- `finds`, `changes` and `report` sum that up.

It may import `replay`, `formats`, `model` and the packages below those, and never `cli`, `tools` or `server`.
Of the tap it imports `core`, and `replay.coverage` for the encoding of arcs.
"""
