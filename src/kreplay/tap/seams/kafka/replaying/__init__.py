"""What the seams of all Kafka clients share in replay. It may import `kafka`'s own modules and `tap.core`.

A stand-in must refuse what the real client would refuse, or a fix that dies in production would pass. So each call is
first checked by the real client's own code, with no broker in reach: see `offline.py`, and its namesake in
`confluent/replaying`. Only then is it answered from the recording.
"""
