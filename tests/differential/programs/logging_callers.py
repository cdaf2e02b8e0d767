"""Logs through handlers and formats that name the line which logged."""

import logging
import sys

import loguru
import structlog

import _consumer


class FindsItsCaller(logging.Handler):
    """Walks up the stack past `logging`, as handlers that forward to another logging library do."""

    def emit(self, record):
        frame = sys._getframe(1)
        while frame.f_code.co_filename == logging.__file__:
            frame = frame.f_back
        print(frame.f_code.co_name, frame.f_lineno, record.funcName, record.lineno)


def handle():
    try:
        int("many")
    except ValueError:
        logging.exception("failed", stack_info=True)
        loguru.logger.error("failed")
        structlog.get_logger().error("failed")


stream = _consumer.start()
logging.basicConfig(handlers=[FindsItsCaller(), logging.StreamHandler(sys.stdout)])
loguru.logger.configure(handlers=[{"sink": sys.stdout, "format": "{function}:{line} {message}"}])
where = structlog.processors.CallsiteParameterAdder([structlog.processors.CallsiteParameter.LINENO])
structlog.configure(processors=[where, structlog.processors.JSONRenderer()])
handle()
