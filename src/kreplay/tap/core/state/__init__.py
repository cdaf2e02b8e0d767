"""Finds the service's state, and puts it back in replay.

`walk` turns everything reachable from the `scopes` into numbered nodes, one per mutable object. A node is known
by its *place*: its parent's number and the attribute, key or index that leads to it. The first walk, at the first
poll, is the baseline. Later walks give a node the number that the baseline had for its place, so `changes` can
keep just what differs. In replay, `merge` walks the live build the same way, finds each place, and changes those
objects where they stand. Clients therefore stay as constructed, and a constant that a fix changed is not undone.
"""
