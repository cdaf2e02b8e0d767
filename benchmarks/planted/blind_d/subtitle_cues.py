"""Fits subtitle cues into the two lines of a set-top box, which takes a fixed number of bytes for each."""

import json

from loop import emit, serve

SPEAKER_BYTES = 12
LINE_BYTES = 40


def handle(message):
    cue = json.loads(message.value())
    speaker = cue["speaker"].encode()[:SPEAKER_BYTES].decode()
    lines = [line.encode()[:LINE_BYTES].decode() for line in cue["text"].splitlines()[:2]]
    duration = cue["end_ms"] - cue["start_ms"]
    fitted = {
        "speaker": speaker,
        "lines": lines,
        "start_ms": cue["start_ms"],
        "hold_ms": max(duration, 1000),
    }
    emit(fitted, f"{cue['programme']}/{cue['language']}")


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


CUES = [
    ("en", "Narrator", "The tide turns twice a day.\nNothing here stays dry."),
    ("en", "Harbour master", "We have been waiting for this weather since early spring."),
    ("fr", "Guide", "Où est passé le troupeau ?"),
    ("de", "Erzähler", "Der Fluss führt Hochwasser.\nDie Brücke ist gesperrt."),
    ("ja", "案内", "春が来ました。"),
    ("en", "", "[wind howling]"),
]


def cued(n, language, speaker, text):
    times = {"start_ms": n * 4000, "end_ms": n * 4000 + 700 + n % 5 * 600}
    return {"programme": f"doc-{n % 4}", "language": language, "speaker": speaker, "text": text, **times}


LINE = ("[:LINE_BYTES].decode()", '[:LINE_BYTES].decode(errors="ignore")')
CASE = Case(
    "A long Japanese line is cut in the middle of a character.",
    "crash",
    "json",
    healthy=[cued(n, *CUES[n % 6]) for n in range(37)],
    incident=[cued(37, "ja", "案内", "この島には一年中たくさんの渡り鳥がやって来ます。")],
    honest=(*LINE, "[:SPEAKER_BYTES].decode()", '[:SPEAKER_BYTES].decode(errors="ignore")'),
    partial=LINE,
    misses="a speaker's label that is cut in the middle of a character",
    missed=[cued(38, "fr", "Agente de sécurité", "Par ici, merci.")],
)
