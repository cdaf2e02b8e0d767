"""The seams of the Kafka clients. All three clients write and read the same records.

    common.py, in_flight.py, python_clients.py   what recording and replay both need
    recording/                                   what all clients share while recording
    replaying/                                   what all clients share in replay
    confluent/, aiokafka/, kafka_python/, quix/  one package a library, each split in the same way
    arroyo.py, bytewax.py                        small seams that let these frameworks start from a snapshot

A library's `__init__` has `record` and `replay`, and each imports only its own half. So a recorded service loads no
replay code. These packages may import `tap.core`, and the supported versions from `runtime.unsupported`. They never
import a Kafka client, but are handed the service's own copy.
"""
