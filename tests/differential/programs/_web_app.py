"""A WSGI application whose worker consumes from Kafka."""

import _consumer

stream = _consumer.start()


def app(environ, start_response):
    start_response("200 OK", [])
    return [next(stream).value()]
