"""Stand-ins for confluent-kafka's clients. They may import `confluent`'s own modules and `replaying`."""
