"""Credentials from ~/.aws, as the AWS command line finds them: a profile with keys, SSO, a role or a helper program.

obstore reads only variables and the identity of a pod or a machine, so botocore reads the files.
"""

import os
from collections.abc import Callable
from datetime import datetime, timedelta, timezone
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from kreplay.model.errors import one_line

_CREDENTIAL_VARIABLES = (
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_SKIP_SIGNATURE",
)
_FILES = {"AWS_CONFIG_FILE": "~/.aws/config", "AWS_SHARED_CREDENTIALS_FILE": "~/.aws/credentials"}
# botocore renews credentials that have less than 10 minutes left, so those it returns last at least this long.
_VALID_FOR = timedelta(minutes=9)
_NEEDS_BOTOCORE = "reading an AWS profile needs botocore: install kreplay[aws]"


def _is_set(*variables: str) -> bool:
    return any(os.environ.get(name, "").strip() for name in variables)


def _has_files() -> bool:
    return any(os.path.isfile(Path(os.environ.get(name) or usual).expanduser()) for name, usual in _FILES.items())


def store_arguments() -> dict[str, Any]:
    """Arguments for obstore's S3 store; none if it finds the credentials itself. Raises ValueError with the cause."""
    if _is_set(*_CREDENTIAL_VARIABLES):
        return {}
    is_named = _is_set("AWS_PROFILE", "AWS_DEFAULT_PROFILE")
    if (is_named or _has_files()) and find_spec("botocore"):
        return _from_profile()
    if is_named:
        raise ValueError(_NEEDS_BOTOCORE)
    if os.environ.get("AWS_EC2_METADATA_DISABLED", "").strip().lower() == "true":  # obstore would ask all the same
        raise ValueError("there are no AWS credentials" + unread_files_note())
    return {}  # obstore asks the machine's metadata service


def unread_files_note() -> str:
    """Words to add to an error, if the user may be counting on a default profile that cannot be read."""
    is_unread = not _is_set(*_CREDENTIAL_VARIABLES, "AWS_PROFILE") and _has_files() and not find_spec("botocore")
    return f" ({_NEEDS_BOTOCORE})" if is_unread else ""


def _from_profile() -> dict[str, Any]:
    import botocore.session

    session = botocore.session.Session()
    credentials = _ask_botocore(session.get_credentials)
    if credentials is None:
        raise ValueError(f"the AWS profile {session.profile or 'default'} has no credentials")

    def provide() -> dict[str, Any]:
        keys = _ask_botocore(credentials.get_frozen_credentials)
        return {
            "access_key_id": keys.access_key,
            "secret_access_key": keys.secret_key,
            "token": keys.token,
            "expires_at": datetime.now(timezone.utc) + _VALID_FOR,
        }

    provide()  # so that an expired login is reported in botocore's words
    profile = session.get_scoped_config()
    s3 = session.full_config.get("services", {}).get(profile.get("services"), {}).get("s3", {})
    arguments = {"credential_provider": provide, "region": profile.get("region")}
    if _is_set("AWS_REGION", "AWS_DEFAULT_REGION"):
        del arguments["region"]
    if not _is_set("AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
        arguments["endpoint"] = s3.get("endpoint_url") or profile.get("endpoint_url")
    return {name: value for name, value in arguments.items() if value}


def _ask_botocore(question: Callable[[], Any]) -> Any:
    from botocore.exceptions import BotoCoreError, ClientError, SSOError, TokenRetrievalError

    try:
        return question()
    except (SSOError, TokenRetrievalError) as error:
        raise ValueError(f"{one_line(error).rstrip('.')}; run `aws sso login`") from None
    except (BotoCoreError, ClientError) as error:
        raise ValueError(one_line(error)) from None
