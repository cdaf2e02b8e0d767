"""What the seams of all Kafka clients share while recording. It may import `kafka`'s own modules and `tap.core`.

The `note_…` methods here only record, and raise if the tap has a fault. A wrapper calls them through its guard.
"""
