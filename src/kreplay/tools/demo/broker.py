"""A Kafka broker for the demo and the tests: librdkafka's mock cluster, which speaks the real protocol on loopback."""

import ctypes
from typing import Any

from confluent_kafka import cimpl

_LIBRARY = ctypes.CDLL(cimpl.__file__)  # this also exposes the symbols of the librdkafka that it is linked to


def _function(name: str, result: Any, *parameters: Any) -> Any:
    return ctypes.CFUNCTYPE(result, *parameters)((f"rd_kafka_{name}", _LIBRARY))


class MockBroker:
    """Runs in this process. Uses the C API, since the Python client cannot set partition counts or the join delay."""

    def __init__(self) -> None:
        handle, text, number, size = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_int, ctypes.c_size_t
        problem = ctypes.create_string_buffer(256)
        settings = _function("conf_new", handle)()
        _function("conf_set", number, handle, text, text, text, size)(settings, b"log_level", b"0", problem, 256)
        self._client = _function("new", handle, number, handle, text, size)(0, settings, problem, 256)
        self._cluster = _function("mock_cluster_new", handle, handle, number)(self._client, 1)
        self.address: str = _function("mock_cluster_bootstraps", text, handle)(self._cluster).decode()
        if hasattr(_LIBRARY, "rd_kafka_mock_group_initial_rebalance_delay_ms"):
            self.call("group_initial_rebalance_delay_ms", 0)

    def call(self, name: str, *arguments: int | str) -> int:
        """Call `rd_kafka_mock_NAME` on this cluster."""
        types = [ctypes.c_char_p if isinstance(argument, str) else ctypes.c_int for argument in arguments]
        values = [argument.encode() if isinstance(argument, str) else argument for argument in arguments]
        return int(_function(f"mock_{name}", ctypes.c_int, ctypes.c_void_p, *types)(self._cluster, *values))

    def create_topic(self, name: str, partitions: int = 1) -> None:
        self.call("topic_create", name, partitions, 1)

    def close(self) -> None:
        self.call("cluster_destroy")
        _function("destroy", None, ctypes.c_void_p)(self._client)
