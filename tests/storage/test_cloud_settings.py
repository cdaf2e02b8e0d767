"""Time-outs and credentials of a cloud's store. Every address that a client could ask is on loopback."""

import hashlib
import json
import os
import sys
import time
import uuid

import pytest
from support.http_stubs import StoreProxy, serve, use_only
from support.lab import Lab
from support.servers import Minio

from kreplay.model import limits
from kreplay.model.errors import Unreachable
from kreplay.storage.store import aws_profiles, clouds
from kreplay.storage.store.objects import Store

KEYS = "aws_access_key_id = test-user\naws_secret_access_key = test-password\n"
START_URL = "https://login.invalid/start"
SSO = f"sso_start_url = {START_URL}\nsso_region = us-east-1\nsso_account_id = 1\nsso_role_name = oncall\n"


@pytest.fixture(scope="module")
def server(tmp_path_factory, broker):
    with Lab(tmp_path_factory.mktemp("minio"), broker) as lab:
        yield Minio(lab)


@pytest.fixture
def proxy(server, lab, monkeypatch):
    made = StoreProxy(lab, server)
    use_only(monkeypatch, made.env)
    monkeypatch.setattr(clouds, "_RETRIES", {"max_retries": 0})
    return made


def new_store(server):
    return Store(f"{server.url}-{uuid.uuid4().hex}")


def test_aws_timeout_and_the_other_client_variables_are_used(server, proxy, monkeypatch):
    monkeypatch.setenv("AWS_TIMEOUT", "1")
    monkeypatch.setenv("AWS_USER_AGENT", "ours")
    agents = []
    proxy.intercept = lambda request, forward: (
        agents.append(request.headers["User-Agent"]) or time.sleep(3) or forward()
    )
    with pytest.raises(Unreachable, match="in time"):
        new_store(server).get("key")
    assert agents == ["ours"]
    monkeypatch.setenv("AWS_TIMEOUT", "soon")
    with pytest.raises(Unreachable, match="soon"):
        new_store(server).get("key")


def test_a_large_object_travels_in_parts_that_get_more_time(server, proxy, monkeypatch):
    monkeypatch.setattr(limits, "STORE_REQUEST_SECONDS", 2)
    store, data, parts = new_store(server), os.urandom(11 << 20), []

    def slow_parts(request, forward):
        if "partNumber" in request.path or request.headers["Range"]:
            parts.append(request.command)
            time.sleep(2.2)
        return forward()

    proxy.intercept = slow_parts
    store.put("large", data)
    assert store.get("large") == data
    assert parts == ["PUT"] * 3 + ["GET"] * 3


def test_parts_of_two_versions_are_never_joined(server, proxy):
    store = new_store(server)
    store.put("large", b"a" * (3 << 20))

    def replace_first(request, forward):
        if request.headers["Range"]:
            store.put("large", b"b" * (3 << 20))
        return forward()

    proxy.intercept = replace_first
    with pytest.raises(Unreachable):
        store.get("large")


@pytest.fixture
def laptop(server, lab):
    """Variables for a machine with no credentials in them. `asked` has the requests for others, to any service."""
    asked = []

    def answer(request, body):
        asked.append(request.path)
        if request.headers["x-amz-sso_bearer_token"] != "logged-in":
            return 403, {}, b""
        keys = {"accessKeyId": "test-user", "secretAccessKey": "test-password", "sessionToken": ""}
        return 200, {}, json.dumps({"roleCredentials": keys | {"expiration": int(time.time() + 3600) * 1000}}).encode()

    stub = serve(lab, answer)
    addresses = ("AWS_METADATA_ENDPOINT", "AWS_EC2_METADATA_SERVICE_ENDPOINT", "AWS_ENDPOINT_URL_SSO", "HTTPS_PROXY")
    (lab.folder / ".aws/sso/cache").mkdir(parents=True)
    return dict.fromkeys(addresses, stub) | {"HOME": str(lab.folder)}, asked


def write_config(lab, server, heading, text):
    endpoint = f"endpoint_url = {server.env['AWS_ENDPOINT']}\nregion = us-east-1\n"
    (lab.folder / ".aws/config").write_text(f"[{heading}]\n{endpoint}{text}")


@pytest.mark.parametrize("kind", ["default", "named", "process"])
def test_a_profile_gives_the_keys_and_the_endpoint(server, lab, laptop, monkeypatch, kind):
    answer = json.dumps({"Version": 1, "AccessKeyId": "test-user", "SecretAccessKey": "test-password"})
    (lab.folder / "helper.py").write_text(f"print({answer!r})")
    text = f"credential_process = {sys.executable} {lab.folder / 'helper.py'}" if kind == "process" else KEYS
    write_config(lab, server, "default" if kind == "default" else "profile work", text)
    use_only(monkeypatch, laptop[0] | ({} if kind == "default" else {"AWS_PROFILE": "work"}))
    store = new_store(server)
    store.put("key", b"value")
    assert store.get("key") == b"value" and laptop[1] == []


def test_sso_before_and_after_the_login(server, lab, laptop):
    write_config(lab, server, "profile work", SSO)
    env = laptop[0] | {"AWS_PROFILE": "work"}
    status, answer = lab.ask("list", "--store", server.url, env=env)
    assert status == 3 and "aws sso login" in answer["error"]["message"]
    token = lab.folder / f".aws/sso/cache/{hashlib.sha1(START_URL.encode()).hexdigest()}.json"
    token.write_text(json.dumps({"accessToken": "logged-in", "expiresAt": "2999-01-01T00:00:00Z"}))
    assert lab.ask("list", "--store", server.url, env=env) == (0, [])
    assert [path.partition("?")[0] for path in laptop[1]] == ["/federation/credentials"]


@pytest.mark.parametrize(
    ("profile", "has_botocore", "cause"),
    [
        ("wrok", True, r"\(wrok\) could not be found"),
        ("", True, "profile default has no credentials"),
        ("work", False, r"install kreplay\[aws\]"),
        ("", False, r"no AWS credentials .*install kreplay\[aws\]"),
    ],
)
def test_missing_credentials_are_explained(server, lab, laptop, monkeypatch, profile, has_botocore, cause):
    write_config(lab, server, "profile work", KEYS)
    variables = laptop[0] | {"AWS_ENDPOINT": server.env["AWS_ENDPOINT"]}
    use_only(monkeypatch, variables | ({"AWS_PROFILE": profile} if profile else {}))
    if not has_botocore:
        monkeypatch.setattr(aws_profiles, "find_spec", lambda name: None)
    with pytest.raises(Unreachable, match=cause):
        new_store(server).check()
    assert laptop[1] == []


def test_keys_in_variables_come_before_a_profile(server, lab, laptop, monkeypatch):
    use_only(monkeypatch, laptop[0] | server.env | {"AWS_PROFILE": "absent"})
    assert new_store(server).keys("") == []
