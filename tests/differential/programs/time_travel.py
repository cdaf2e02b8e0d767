"""time-machine and freezegun, each inside the other, with names taken before and after they were imported."""

from time import time as early_time

import freezegun
import time_machine

import _consumer

import datetime
import time
import uuid

stream = _consumer.start()


def show():
    years = datetime.datetime.now().year, datetime.datetime.utcnow().year, datetime.date.today().year
    print(years, time.strftime("%Y"), time.gmtime().tm_year, time.time(), time.time_ns(), early_time())
    print(uuid.uuid1().time // 10**12, next(stream).value())


with time_machine.travel(1e9, tick=False) as traveller:
    show()
    traveller.shift(1e8)
    show()
    print(time.clock_gettime(time.CLOCK_REALTIME), time_machine.escape_hatch.datetime.datetime.now().year > 2020)
    with freezegun.freeze_time("1999-06-01"):
        show()
with freezegun.freeze_time("2012-06-01"):
    show()
with time_machine.travel(1.2e9, tick=False):
    show()
print(datetime.datetime.now().year > 2020, early_time() > 1.6e9)
