"""Interpreters with the other Kafka clients, the frameworks and the tracers, and a way to run a service bare."""

from support.interpreters import python_with

# Source text for the settings of a kafka-python consumer that subscribes without a group. Version 3 overlooks a
# subscription made while its first request for metadata is under way, until the next request: by default, 5 minutes.
WITHOUT_GROUP = """
WITHOUT_GROUP = {"bootstrap_servers": os.environ["KAFKA_BOOTSTRAP"], "api_version": (2, 1), "metadata_max_age_ms": 500}
"""


def with_clients():
    """FastStream on both of its clients, and kafka-python."""
    return python_with("faststream[confluent,kafka]", "kafka-python")


def with_old_clients():
    return python_with("aiokafka==0.12.0", "kafka-python==2.2.15")


def with_oldest_clients():
    """The oldest versions that are recorded."""
    return python_with("confluent-kafka==2.0.2", "aiokafka==0.8.1", "kafka-python==2.0.2")


def with_quix():
    return python_with("quixstreams")


def with_tracers():
    integrations = (f"opentelemetry-instrumentation-{name}" for name in ("confluent-kafka", "aiokafka", "kafka-python"))
    return python_with("confluent-kafka", "aiokafka", "kafka-python", "ddtrace", "opentelemetry-sdk", *integrations)


def printed_bare(lab, recording):
    """What the recorded service prints without the tap, in a consumer group of its own."""
    build = recording.build
    bare = lab.start("bare", *build.command, cwd=build.folder, env=lab.env | {"GROUP": "-bare"})
    bare.wait()
    return printed(bare)


def printed(process):
    return [line for line in process.log.splitlines() if line.startswith(">")]
