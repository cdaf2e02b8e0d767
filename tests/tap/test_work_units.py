"""Work that is spread over a thread pool or over tasks replays exactly, however it was scheduled."""

import pytest

WORK = """
    import asyncio, random, uuid
    from concurrent.futures import ThreadPoolExecutor, as_completed
    import kreplay

    pool = ThreadPoolExecutor(4)

    @kreplay.effect
    def ask():
        time.sleep(random.random() / 50)
        return random.getrandbits(32)

    @kreplay.effect
    async def ask_async():
        await asyncio.sleep(random.random() / 50)
        return random.getrandbits(32)

    def work(number):
        answer = ask()
        time.sleep(random.random() / 100)
        producer.produce(OUT, repr((number, answer, uuid.uuid4(), time.time())), str(number % 2))
        return number

    async def task(number):
        await asyncio.sleep(random.random() / 50)
        producer.produce(OUT, repr((number, await ask_async(), uuid.uuid4())), str(number))
"""
SERVICES = {
    "map": """
    for event in events():
        list(pool.map(work, range(8)))
    """,
    "as completed": """
    for event in events():
        for future in as_completed([pool.submit(work, number) for number in range(8)]):
            order.append(future.result())
        out(order)
    """,
    "behind the polls": """
    for event in events():
        futures += [pool.submit(work, 8 * event + number) for number in range(8)]
        if event == 5:
            [future.result() for future in futures]
    """,
    "tasks": """
    async def main():
        for event in events():
            await asyncio.gather(*(task(8 * event + number) for number in range(8)))
    asyncio.run(main())
    """,
}
FIXED = 'raise Boom("the end")', "continue"


@pytest.mark.parametrize(("name", "window"), [*((name, 100) for name in SERVICES), ("map", 2)])
def test_each_unit_gets_its_own_answers_and_draws(lab, name, window):
    recording = lab.record(WORK + "\n    order, futures = [], []" + SERVICES[name], range(6), "--window", window)
    assert recording.fixture.start == ("genesis" if window == 100 else "snapshot")
    recording.check(outputs=48 if window == 100 else 8)
    assert recording.replay(recording.edited(*FIXED), runs=2).verdict.word == "fixed"


def test_a_fix_may_add_a_draw_rename_the_function_or_shrink_the_pool(lab):
    recording = lab.record(WORK + SERVICES["map"], range(3))
    adds_a_draw = "answer = ask()", "random.getrandbits(8); answer = ask()"
    for edit in (adds_a_draw, ("work(", "job(", "(work,", "(job,")):
        assert recording.replay(recording.edited(*FIXED, *edit)).verdict.word == "fixed"
    smaller = recording.replay(recording.edited(*FIXED, "Executor(4)", "Executor(2)"))
    assert smaller.judgement.trace.finished


def test_units_beside_a_crash_get_as_far_as_they_did(lab):
    body = """
    def checked(number):
        if number == 3:
            producer.flush()
            raise Boom("in a worker")
        work(number)

    for event in events():
        with ThreadPoolExecutor(4) as pool:
            try:
                list(pool.map(checked, range(20)))
            finally:
                pool.shutdown()
                producer.flush()
    """
    recording = lab.record(WORK + body, [1])
    digests = {recording.check(outputs=3)["outputs"]["sha256"] for _ in range(2)}
    assert len(digests) == 1
