"""Which seams exist, and when each is installed.

A name is a module below this package, with a function `record` or `replay`. In a name, `{side}` stands for that word,
so that a recorded service imports no replay code.
"""

ALWAYS = (
    "runtime.clock",
    "runtime.randomness",
    "runtime.environment.{side}",
    "runtime.files.{side}",
    "runtime.failures",
    "runtime.work_units",
    "runtime.processes.{side}",
    "calls.functions",
)
RECORD_ONLY = ("runtime.unsupported", "runtime.unrecorded", "calls.unrecorded_uses", "runtime.exec_path")
REPLAY_ONLY = ("runtime.network", "runtime.sleeping", "runtime.shared_memory")
DOCTOR_ONLY = ("runtime.doctor_audit",)

# A library's module → the seam to install as soon as the service has imported that module.
BY_LIBRARY = {
    "confluent_kafka.cimpl": "kafka.confluent",
    "confluent_kafka.aio.producer._AIOProducer": "kafka.confluent.aio",
    "confluent_kafka.experimental.aio.producer._AIOProducer": "kafka.confluent.aio",
    "confluent_kafka.aio._AIOConsumer": "kafka.confluent.awaited",
    "confluent_kafka.experimental.aio._AIOConsumer": "kafka.confluent.awaited",
    "faststream.confluent.helpers.client": "kafka.confluent.awaited",
    "aiokafka": "kafka.aiokafka",
    "kafka": "kafka.kafka_python",
    "quixstreams.app": "kafka.quix",
    "arroyo.processing.processor": "kafka.arroyo",
    "faust.transport.drivers.aiokafka": "kafka.faust",
    "bytewax.dataflow": "kafka.bytewax",
    "numpy.random.mtrand": "runtime.numpy_random",
    "urllib.request": "calls.http.{side}.urllib",
    "urllib3.connectionpool": "calls.http.{side}.urllib3",
    "httpx": "calls.http.{side}.httpx",
    "httpx2": "calls.http.{side}.httpx",
    "aiohttp": "calls.http.{side}.aiohttp",
    "redis.client": "calls.redis.{side}",
    "redis.asyncio.client": "calls.redis.{side}",
    "bson": "calls.mongodb.bson",
    "pymongo": "calls.mongodb.{side}",
    "botocore.client": "calls.aws.{side}",
    "grpc._channel": "calls.grpc.{side}",
    "grpc.aio._call": "calls.grpc.{side}",
    "sqlite3.dbapi2": "calls.sql.sqlite.{side}",
    "psycopg": "calls.sql.psycopg.{side}",
    "psycopg.pq": "calls.sql.psycopg.libpq",
    "psycopg2._psycopg": "calls.sql.psycopg2.{side}",
    "pymysql": "calls.sql.pymysql.{side}",
    "asyncpg": "calls.sql.asyncpg.{side}",
    "asyncpg.pool": "calls.sql.pools",
    "django.db.backends.base.base": "calls.sql.pools",
    "psycopg_pool": "calls.sql.pools",
    "sqlalchemy.engine.default": "calls.sql.pools",
}


def guard_name(seam: str) -> str:
    """The guard that is told if this seam fails to install: "http" for "calls.http.…". Its wrappers use it too."""
    return seam.split(".")[1]
