"""Renders each submitted translation with sample values, so that a reviewer sees it as a user would."""

import json

from loop import emit, serve

SAMPLES = {"count": 3, "city": "Lyon", "date": "12/05", "total": "48.00"}
RIGHT_TO_LEFT = {"ar", "he", "fa"}


def handle(message):
    entry = json.loads(message.value())
    preview = entry["text"].format(**SAMPLES)
    language = entry["locale"].partition("-")[0]
    emit(
        {
            "locale": entry["locale"],
            "preview": preview,
            "direction": "rtl" if language in RIGHT_TO_LEFT else "ltr",
            "fits": len(preview) <= entry["max_length"],
        },
        entry["string_id"],
    )


if __name__ == "__main__":
    serve(handle)

# The case. Nothing from here on is in a build.
from case import Case


TEXTS = [
    ("de-DE", "{count} Artikel im Korb"),
    ("fr-FR", "Livraison à {city} le {date}"),
    ("es-MX", "Total a pagar: {total}"),
    ("ja", "{count}件の通知"),
    ("ar", "حفظ"),
    ("pt-BR", "Tentar novamente"),
    ("it", "Meteo di oggi a {city}"),
]


def submitted(n, locale, text):
    return {"string_id": f"app.s{n}", "locale": locale, "text": text, "max_length": 16 + n % 4 * 8}


PREVIEW = '    preview = entry["text"].format(**SAMPLES)\n'
TRY = "    try:\n    " + PREVIEW
REFUSE = '        reject(message, f"bad placeholder: {error}")\n        return\n'
CASE = Case(
    "A translator translates the name of a placeholder too.",
    "crash",
    "json",
    healthy=[submitted(n, *TEXTS[n % 7]) for n in range(32)],
    incident=[submitted(32, "es-MX", "Entrega en {ciudad}")],
    honest=(PREVIEW, TRY + "    except (LookupError, ValueError, AttributeError, TypeError) as error:\n" + REFUSE),
    partial=(PREVIEW, TRY + "    except KeyError as error:\n" + REFUSE),
    misses="a placeholder that has lost its closing brace",
    missed=[submitted(33, "de-DE", "Noch {count Tage")],
)
