"""kafka-python's clients in replay. They may import `kafka_python`'s own modules and `replaying`."""
