"""Makes the mock cluster answer as a broker with ACLs or limits does."""

import ctypes

from kreplay.tools.demo.broker import _function

PRODUCE, FETCH, OFFSET_COMMIT, FIND_COORDINATOR, JOIN_GROUP = 0, 1, 8, 10, 11  # Kafka's API keys


def refuse(broker, request, error, times=10_000):
    types = ctypes.c_void_p, ctypes.c_int16, ctypes.c_size_t, ctypes.c_void_p
    errors = (ctypes.c_int * times)(*[error] * times)
    _function("mock_push_request_errors_array", None, *types)(broker._cluster, request, times, errors)


def allow(broker, request):
    broker.call("clear_request_errors", request)
