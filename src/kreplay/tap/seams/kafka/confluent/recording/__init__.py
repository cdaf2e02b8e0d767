"""Subclasses of confluent-kafka's clients that record. They may import `confluent`'s own modules and `recording`."""
