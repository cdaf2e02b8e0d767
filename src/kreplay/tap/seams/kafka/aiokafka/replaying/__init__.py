"""aiokafka's clients in replay. They may import `aiokafka`'s own modules and `replaying`."""
