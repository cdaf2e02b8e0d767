"""gRPC, sync and aio, against a real server."""

import pytest
from support.dependencies import calls, grpc_server, python_with_drivers

COMMON = """
import asyncio, grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc
ADDRESS, SECRET = os.environ["ADDRESS"], [("authorization", "Bearer issued-4f9a8b7c")]
def stubs(channel):
    get, put = (channel.unary_unary(f"/tiny.Things/{it}", str.encode, json.loads) for it in ("Get", "Put"))
    return get, put, channel.unary_stream("/tiny.Things/Watch", None, int), health_pb2_grpc.HealthStub(channel)
"""
SYNC = """
class Passing(grpc.UnaryUnaryClientInterceptor):
    def intercept_unary_unary(self, continuation, details, request):
        return continuation(details, request + "!")
channel = grpc.insecure_channel(ADDRESS)
grpc.channel_ready_future(channel).result(10)
get, put, watch, health = stubs(channel)
intercepted = stubs(grpc.intercept_channel(channel, Passing()))[0]
for n in events():
    out(get(str(n), metadata=SECRET), put(str(n)), intercepted("x"))
    out(health.Check(health_pb2.HealthCheckRequest()).status)
    response, call = get.with_call("a")
    out(response, call.code(), [tuple(it) for it in call.trailing_metadata()])
    out([future.result() for future in [get.future(name) for name in "bc"]], list(watch(b"all")))
    out(next(stream := watch(b"first")))
    stream.cancel()
    for wrong in (lambda: get("missing"), lambda: get("slow", timeout=0.02), lambda: list(watch(b"missing")),
                  lambda: get.future("missing").result(), lambda: get(None)):
        try:
            wrong()
        except grpc.RpcError as error:
            out(error.code(), error.details())
"""
AIO = """
async def main():
    async with grpc.aio.insecure_channel(ADDRESS) as channel:
        await channel.channel_ready()
        get, put, watch, health = stubs(channel)
        for n in events():
            out(await asyncio.gather(get("a", metadata=SECRET), get("b")), await put(str(n)))
            call = health.Check(health_pb2.HealthCheckRequest())
            out((await call).status, await call.code(), [it async for it in watch(b"all")])
            call = watch(b"each")
            out([await call.read() for _ in range(4)])
            try:
                await get("missing")
            except grpc.aio.AioRpcError as error:
                out(str(error), list(error.trailing_metadata()))
            try:
                [it async for it in watch(b"missing")]
            except grpc.aio.AioRpcError as error:
                out(error.code(), error.details())
            try:
                await asyncio.wait_for(get("slow"), 0.03)
            except asyncio.TimeoutError:
                out("gave up")
asyncio.run(main())
"""


@pytest.mark.parametrize("start", ["genesis", "snapshot"])
@pytest.mark.parametrize("body", [SYNC, AIO], ids=["sync", "aio"])
def test_calls_replay_without_a_server(lab, body, start):
    feed, window = (range(1, 13), 3) if start == "snapshot" else ([1, 2], 1000)
    env = {"ADDRESS": grpc_server(lab)}
    recording = lab.record(COMMON + body, feed, "--window", window, env=env, python=python_with_drivers())
    assert recording.fixture.start == start
    report = recording.check(outputs=12)
    assert not report["blocked"] and not [it for it in report["omissions"] if it["kind"] == "answer"]
    recorded = calls(recording.fixture, "grpc")
    assert {call.operation for call in recorded if call.effect} == {"/tiny.Things/Put"}
    assert "issued-4f9a8b7c" not in repr(recorded)
    if start == "genesis":
        other = recording.replay(recording.edited("put(str(n))", "put(str(-n))")).as_json()
        assert other["difference"]["destination"] == "grpc /tiny.Things/Put"


def test_futures_that_end_out_of_order_are_compared_as_they_began(lab):
    body = """
put = stubs(grpc.insecure_channel(ADDRESS))[1]
for n in events():
    out([future.result() for future in [put.future("late"), put.future("soon")]])
"""
    lab.record(COMMON + body, env={"ADDRESS": grpc_server(lab)}, python=python_with_drivers()).check(outputs=9)
