"""What a seam may use of the tap: `Tap` on both sides, `Recording` while recording, and `Replaying` in replay.

These are Protocols. Import them under `TYPE_CHECKING`, so that they add nothing to a service's start-up.
"""
