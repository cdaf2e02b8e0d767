"""gRPC clients, sync and `aio`: unary and server-streaming calls, as the bytes that pass below any interceptor."""
