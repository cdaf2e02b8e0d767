"""confluent-kafka's `poll` and `produce` build their records inline, for speed. They must match the constructors."""

import pytest
from support.clients import printed, with_clients

from kreplay.model.records import Output, Poll
from kreplay.model.wire import from_tap
from kreplay.tap.core import records, wire


def as_stored(record):
    ((_, data),) = wire.decode(wire.encode(record))
    return from_tap(data)


def test_inline_records_are_what_the_constructors_make(lab):
    body = """
        for m in messages():
            producer.produce(OUT, "value", b"key")
            while consumer.poll(0.05) is not None:
                pass
            producer.produce(IN, '"boom"')
    """
    message = {"key": b"k", "value": b"v", "headers": [("a", b"1")], "timestamp": 7}
    steps = lab.record(body, [(message,)], boom=False).fixture.steps
    full = next(step for step in steps if step.messages)
    empty = next(step.opener for step in steps if isinstance(step.opener, Poll) and not step.messages)
    fields = records.message(lab.into, 0, 0, (1, 7), b"k", b"v", [("a", b"1")], full.messages[0].leader_epoch)
    assert full.opener == as_stored(records.poll(0, full.opener.time, [fields]))
    assert empty == as_stored(records.poll(0, empty.time, []))
    output = next(record for record in full.records if isinstance(record, Output))
    assert output == as_stored(records.output(1, lab.out, b"key", "value", None, None, None))


def test_a_poll_that_there_is_no_memory_to_record_leaves_a_gap_and_recording_goes_on(lab):
    body = """
        seam = sys.modules["_kreplay_tap.seams.kafka.confluent.recording.consumer"]
        dumps = seam.dumps
        for event in events():
            print(">", event, flush=True)
            seam.dumps = (lambda *_: bytes(1 << 60)) if event == 1 else dumps
    """
    recording = lab.record(body, [0, 1, 2, 3])
    assert printed(recording.service) == ["> 0", "> 1", "> 2", "> 3"]
    assert "no longer recording" not in recording.service.log
    offsets = [message.offset for step in recording.fixture.steps for message in step.messages]
    assert offsets in ([4], [3, 4])  # the window starts at a snapshot after the lost offset 2


@pytest.mark.parametrize("kind", ["ValueError", "MemoryError", "TimeoutError"])
def test_a_signal_handlers_exception_gets_through_every_call_that_records_a_message(lab, kind):
    body = f"""
        import signal

        def handler(number, frame):
            raise {kind}

        def profile(frame, event, called):
            "Interrupts the tap as a call returns, which is where Python runs a signal handler."
            if event == "c_return" and called.__name__ == wanted and "kreplay" in frame.f_code.co_filename:
                sys.setprofile(None)
                handler(signal.SIGALRM, frame)

        def interrupt(name, call):
            global wanted
            wanted = name
            sys.setprofile(profile)
            try:
                while sys.getprofile():
                    call()
            except {kind}:
                print("> raised", flush=True)

        interrupt("headers", lambda: consumer.poll(0.1))
        interrupt("headers", lambda: consumer.consume(1, 0.1))
        interrupt("dumps", lambda: consumer.poll(1))
        interrupt("dumps", lambda: producer.produce(OUT, "plain"))
        interrupt("dumps", lambda: producer.produce(OUT, "with headers", headers=[("a", b"1")]))
        list(events())
    """
    service = lab.record(body).service
    assert printed(service) == ["> raised"] * 5
    assert "no longer recording" not in service.log


def test_a_recorded_service_loads_no_replay_code(lab):
    body = """
        import aiokafka, confluent_kafka.aio, kafka
        print(">", [name for name in sys.modules if ".seams.kafka." in name and "replaying" in name])
        print(">", "_kreplay_tap.seams.kafka.aiokafka.recording" in sys.modules, flush=True)
        list(events())
    """
    assert printed(lab.record(body, python=with_clients()).service) == ["> []", "> True"]
