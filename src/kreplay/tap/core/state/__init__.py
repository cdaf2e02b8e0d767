"""Finds the service's state for a snapshot, and puts it back in replay.

- `scopes` finds the roots: the variables of the build's modules, classes and running functions.
- `walk` turns everything reachable from them into numbered nodes, one for each mutable object. A node's *place* is
  its parent's number and the attribute, key or index that leads to it. The walk at the first poll is the *baseline*.
- `changes` compares a later walk with the baseline, place by place. A snapshot holds only the differences.
- `merge` walks the replayed build at its first poll, finds each place, and changes the object there.

Since only differences are applied, clients stay as the build constructed them, and a constant that a fix has changed
keeps its new value.
"""
