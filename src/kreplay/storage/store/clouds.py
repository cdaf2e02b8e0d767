"""Makes obstore's client for a cloud's URL, with the time-outs, retries and credentials that the environment gives."""

import os
from datetime import timedelta
from typing import Any
from urllib.parse import urlsplit

from obstore.store import from_url

from kreplay.storage.store import aws_profiles

VARIABLE_PREFIXES = {"s3": "AWS_", "gs": "GOOGLE_", "az": "AZURE_"}
_RETRIES: Any = {"max_retries": 2, "retry_timeout": timedelta(seconds=10)}
# obstore reads these from variables such as AWS_TIMEOUT, but drops them all as soon as it is passed any one option.
_CLIENT_OPTIONS = (
    "allow_http",
    "allow_invalid_certificates",
    "connect_timeout",
    "http1_only",
    "http2_only",
    "pool_idle_timeout",
    "pool_max_idle_per_host",
    "proxy_ca_certificate",
    "proxy_excludes",
    "proxy_url",
    "read_timeout",
    "timeout",
    "user_agent",
)


def connect(url: str, timeout_seconds: float) -> Any:
    """`timeout_seconds` bounds each request, unless a variable says otherwise. Raises ValueError or obstore's error."""
    scheme = urlsplit(url).scheme
    profile = aws_profiles.store_arguments() if scheme == "s3" else {}
    options: Any = {"connect_timeout": "3s", "timeout": timedelta(seconds=timeout_seconds)}
    endpoints = [value for name, value in os.environ.items() if "ENDPOINT" in name]
    if any(endpoint.startswith("http://") for endpoint in (*endpoints, profile.get("endpoint", ""))):
        options["allow_http"] = True
    for name in _CLIENT_OPTIONS:
        if value := os.environ.get(VARIABLE_PREFIXES[scheme] + name.upper(), "").strip():
            options[name] = f"{value}s" if name.endswith("timeout") and value.isdigit() else value
    return from_url(url, client_options=options, retry_config=_RETRIES, **profile)
