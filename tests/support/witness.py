"""Checks a replay against the broker, which saw what the live service really produced.

A replay is otherwise compared only with the recording. If the tap recorded an output wrongly and replayed it in the
same wrong way, the two would agree. The broker's copy did not pass through the tap's records.

`replayed` and `live` are one topic's messages as lists of (key, value), oldest first.
"""

from collections import Counter


def without_undelivered_tails(outputs, live):
    """Drops each producer's last outputs if the broker lacks them: one thread's crash does not wait for the others."""
    last_delivered = {output.client: at for at, output in enumerate(outputs) if (output.key, output.value) in live}
    return [output for at, output in enumerate(outputs) if at <= last_delivered.get(output.client, -1)]


def never_sent(replayed, live):
    """The replayed messages that the broker does not have, or does not have as often."""
    return list((Counter(replayed) - Counter(live)).elements())


def not_replayed(replayed, live, from_start, to_end):
    """The broker's messages that the replay should have produced, and did not.

    `from_start` and `to_end` say whether the fixture reaches back to the start of the run, and on to its end.
    """
    if from_start and to_end:
        expected = live
    elif from_start:
        expected = live[: len(replayed) or 1]
    elif to_end:
        expected = live[-(len(replayed) or 1) :]
    else:
        expected = [] if replayed else live
    return list((Counter(expected) - Counter(replayed)).elements())
