"""No fault inside the seams for Python itself reaches the service."""

import pytest
from support.faults import assert_unharmed

WORK = {
    "reads": (
        ["record/reads.py", "seams/runtime/randomness.py"],
        """
        import asyncio, datetime, random, secrets, socket, uuid
        loop = asyncio.BaseEventLoop()

        def work():
            clocks = time.time(), time.time_ns(), time.clock_gettime(0), time.strftime("%Y"), time.gmtime(), loop.time()
            dates = datetime.datetime.now(), datetime.datetime.utcnow(), datetime.date.today()
            draws = random.random(), random.Random().random(), uuid.uuid4(), uuid.uuid1(), secrets.token_hex()
            random.seed(5)
            return [type(value) for value in (*clocks, *dates, *draws)], random.randrange(999), socket.gethostname()
        """,
    ),
    "files and variables": (
        ["seams/runtime/files/record.py", "seams/runtime/environment/record.py"],
        """
        import itertools, tempfile
        folder, numbers = tempfile.mkdtemp(), itertools.count()

        def work():
            number, results = next(numbers), []
            for path in (f"{folder}/{number}.json", f"{folder}/secret{number}", f"{os.getpid()}-{number}.txt"):
                with open(path, "x") as file:
                    file.write('{"password": "hunter22"}')
                with open(path) as file:
                    results.append(file.read())
            try:
                open(f"{folder}/missing{number}")
            except OSError as error:
                results.append(error.errno)
            os.environ[f"TOKEN_{number}"] = "set"
            return results, os.environ[f"TOKEN_{number}"], os.environ.get(f"UNSET_{number}")
        """,
    ),
    "threads, tasks and logging": (
        ["seams/runtime/failures.py"],
        """
        import asyncio, io, logging, threading, loguru, structlog
        seen, text = [], io.StringIO()
        threading.excepthook = lambda arguments: seen.append(arguments.exc_type)
        logging.basicConfig(stream=text)
        loguru.logger.configure(handlers=[{"sink": text, "format": "{message}"}])
        loop = asyncio.new_event_loop()
        loop.set_exception_handler(lambda loop, context: seen.append(context["message"]))

        async def fail():
            raise Boom

        def work():
            seen.clear(), text.seek(0), text.truncate()
            thread = threading.Thread(target=lambda: 1 / 0)
            thread.start(), thread.join()
            try:
                loop.run_until_complete(fail())
            except Boom as error:
                loop.call_exception_handler({"message": "handled", "exception": error})
                logging.error("first"), loguru.logger.error("second"), structlog.PrintLogger(text).error("third")
            return seen, text.getvalue()
        """,
    ),
    "processes": (
        ["seams/runtime/processes/record.py", "seams/runtime/exec_path.py"],
        """
        import multiprocessing

        def work():
            if (pid := os.fork()) == 0:
                os._exit(3)
            results = [os.waitpid(pid, 0)[1], os.getppid() > 0]
            worker = multiprocessing.Process(target=sys.exit, args=(4,))
            worker.start(), worker.join()
            for execute in (lambda: os.execv("/missing", ["x"]), lambda: os.execve("/missing", ["x"], {})):
                try:
                    execute()
                except OSError as error:
                    results.append(error.errno)
            return results, worker.exitcode
        """,
    ),
}


@pytest.mark.parametrize("name", WORK)
def test_a_fault_at_any_point_does_no_harm(lab, name):
    reaches, body = WORK[name]
    assert_unharmed(lab, body, reaches=reaches)


def test_a_fault_in_one_job_of_the_monitor_thread_is_reported_and_hangs_are_still_found(lab):
    body = """
        consumer.poll(0)
        sys._kreplay_active_tap.note_code = lambda: 1 / 0
        for event in events():
            time.sleep(60)
    """
    recording = lab.record(body, [1], "--hang-after", 1, env={"KREPLAY_FAULTS_RAISE": ""})
    assert recording.fixture.failure.kind == "hang"
    assert [it.subject for it in recording.fixture.omissions if it.kind == "seam_fault"] == ["monitor"]
    assert recording.service.log.count("after an error in kreplay itself") == 1
