"""Log lines for the sidecar and the worker. They name runs, fixtures and kinds of failure, never payloads."""

import logging
import re
import sys
from typing import Any

import structlog

log: Any = structlog.get_logger()


def configure(style: str = "text", level: int = logging.INFO) -> None:
    processors: list[Any] = [structlog.processors.add_log_level, structlog.processors.TimeStamper(fmt="iso")]
    text = structlog.dev.ConsoleRenderer(colors=sys.stderr.isatty(), sort_keys=False, repr_native_str=True)
    structlog.configure(
        [*processors, structlog.processors.JSONRenderer() if style == "json" else text],
        wrapper_class=structlog.make_filtering_bound_logger(level),
        logger_factory=structlog.PrintLoggerFactory(sys.stderr),
    )


def warn_at_any_level(event: str, **fields: object) -> None:
    """For a likely mistake in the user's input, which commands that keep their log quiet must report too."""
    logger: Any = structlog.wrap_logger(structlog.PrintLogger(sys.stderr), wrapper_class=structlog.BoundLogger)
    logger.warning(event, **fields)


class Outage:
    """Logs once when a dependency goes away and once when it is back, however often it is tried in between."""

    def __init__(self, what: str) -> None:
        self._what, self.ongoing = what, False

    def note(self, cause: str) -> None:
        if not self.ongoing:
            log.warning(f"{self._what} is unreachable; trying again", cause=re.sub(r"//[^/@\s]*@", "//", cause))
        self.ongoing = True

    def over(self) -> None:
        if self.ongoing:
            log.info(f"{self._what} is back")
        self.ongoing = False
