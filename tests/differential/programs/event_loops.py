"""Tasks, timeouts, signals and a subprocess, on asyncio's own loop and on uvloop."""

import asyncio
import os
import signal

import uvloop

import _consumer


async def fail():
    raise KeyError("lost")


async def main():
    loop, signalled = asyncio.get_running_loop(), asyncio.Event()
    loop.add_signal_handler(signal.SIGUSR2, signalled.set)
    os.kill(os.getsid(0), signal.SIGUSR2)
    await signalled.wait()
    print(await asyncio.gather(fail(), asyncio.wait_for(asyncio.sleep(9), 0.01), return_exceptions=True))
    loop.set_exception_handler(lambda loop, context: print(context["message"], repr(context["exception"])))
    loop.create_task(fail())
    child = await asyncio.create_subprocess_shell("exit 4")
    print(await child.wait(), (await asyncio.to_thread(next, stream)).value())


stream = _consumer.start()
asyncio.run(main())
uvloop.run(main())
