"""State that a library holds for the service: Protobuf messages and caches."""

from support.dependencies import python_with_drivers
from support.interpreters import python_with


def test_protobuf_messages_and_cachetools_caches_come_back_from_a_snapshot(lab):
    body = """
        import cachetools
        from google.protobuf import timestamp_pb2
        from grpc_health.v1.health_pb2 import HealthCheckRequest

        first = HealthCheckRequest(service="start")
        same, latest, times = first, {}, []
        seen = cachetools.TTLCache(3, 600)

        @cachetools.cached(cachetools.LRUCache(100))
        def draw(key):
            return os.urandom(4).hex()

        for n in events():
            out(same.service, [it.service for it in latest.values()], [it.ToJsonString() for it in times])
            out(sorted(seen.items()), draw(n % 3))
            first.service += "!"
            latest[n % 7], seen[n % 5] = HealthCheckRequest(service=str(n)), n
            times.append(timestamp_pb2.Timestamp(seconds=n, nanos=1))
    """
    python = python_with("confluent-kafka", "cachetools", "grpcio-health-checking")
    recording = lab.record(body, range(20), "--window", 4, python=python)
    assert recording.fixture.start == "snapshot"
    assert recording.check(outputs=6)["omissions"] == []


def test_what_django_and_a_pool_keep_for_themselves_is_no_omission(lab, postgres):
    body = """
        import django, psycopg2.pool
        from django.conf import settings
        settings.configure()
        django.setup()
        from django.db import models

        class Item(models.Model):
            class Meta:
                app_label = "shop"

        pool = psycopg2.pool.ThreadedConnectionPool(1, 2, os.environ["DATABASE"])
        for n in events():
            with pool.getconn() as connection, connection.cursor() as cursor:
                cursor.execute("SELECT random()")
                out(cursor.fetchone(), len(Item._meta.get_fields()), settings.TIME_ZONE)
            pool.putconn(connection)
    """
    env = {"DATABASE": postgres.url}
    recording = lab.record(body, range(12), "--window", 3, env=env, python=python_with_drivers())
    assert recording.fixture.start == "snapshot"
    omitted = [it["subject"] for it in recording.check(outputs=2)["omissions"] if it["kind"] == "state"]
    assert [name for name in omitted if not name.endswith((": connection", ": cursor"))] == []
