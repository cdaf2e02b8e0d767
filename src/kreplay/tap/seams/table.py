"""Which seams exist, and when each is installed. A name is a module below this package."""

ALWAYS = (
    "runtime.clock",
    "runtime.randomness",
    "runtime.environment",
    "runtime.files",
    "runtime.failures",
    "runtime.processes",
)
RECORD_ONLY = ("runtime.unsupported", "runtime.wrappers")
REPLAY_ONLY = ("runtime.network",)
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
    "numpy.random.mtrand": "runtime.numpy_random",
    "urllib.request": "calls.http.urllib",
    "urllib3.connectionpool": "calls.http.urllib3",
    "httpx": "calls.http.httpx",
    "httpx2": "calls.http.httpx",
    "aiohttp": "calls.http.aiohttp",
    "redis.client": "calls.redis",
    "redis.asyncio.client": "calls.redis",
    "sqlite3.dbapi2": "calls.sql.sqlite",
    "psycopg": "calls.sql.psycopg",
    "psycopg.pq": "calls.sql.libpq",
    "psycopg2": "calls.sql.psycopg2",
    "psycopg_pool": "calls.sql.pools",
    "sqlalchemy.engine.default": "calls.sql.pools",
}


def guard_name(seam: str) -> str:
    """The guard that is told if this seam fails to install: "http" for "calls.http.httpx". Its wrappers use it too."""
    return seam.split(".")[1]
