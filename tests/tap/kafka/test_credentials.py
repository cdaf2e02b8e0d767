"""Nothing is recorded inside a client's own credential callbacks, which a replay never runs.

The mock cluster has no SASL. So the callback sits on a client that never connects, or the service runs the client's
own authenticator as a connection would.
"""

import pytest
from support.clients import with_clients
from support.dependencies import Server, calls
from support.lab import PRELUDE

FETCH = """
import urllib.request

def fetch_token():
    with open(os.environ["ASSERTION"]) as file:
        file.read()
    return json.load(urllib.request.urlopen(os.environ["URL"] + "/token", b"grant_type=x"))["access_token"]
"""
LOGINS = {
    "confluent-kafka": """
        from confluent_kafka.admin import AdminClient

        secured = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "OAUTHBEARER", "group.id": "secured"}
        secured["oauth_cb"] = lambda _: (fetch_token(), time.time() + 3600)
        for cls in (Producer, Consumer, AdminClient):
            client = cls(secured)
            if cls is not Consumer:
                client.poll(0.1)
    """,
    "aiokafka": """
        import aiokafka.abc, aiokafka.conn, asyncio

        class Provider(aiokafka.abc.AbstractTokenProvider):
            async def token(self):
                return fetch_token() + await asyncio.get_running_loop().run_in_executor(None, fetch_token)

        if not sys._kreplay_active_tap.replaying:
            asyncio.run(aiokafka.conn.OAuthAuthenticator(sasl_oauth_token_provider=Provider()).step(None))
    """,
    "kafka-python": """
        import kafka

        oauth = sys.modules.get("kafka.net.sasl.oauth") or sys.modules["kafka.sasl.oauth"]

        class Provider(oauth.AbstractTokenProvider):
            def token(self):
                return fetch_token()

        if not sys._kreplay_active_tap.replaying:
            oauth.SaslMechanismOAuth(sasl_oauth_token_provider=Provider()).auth_bytes()
    """,
}
LOOP = """
        for event in events():
            out(event, urllib.request.urlopen(os.environ["URL"] + "/plain").read())
"""


@pytest.mark.parametrize("client", LOGINS)
def test_a_request_for_a_token_is_no_output(lab, client):
    server, assertion = Server(lab), lab.folder / "assertion.txt"
    assertion.write_text("signed")
    recording = lab.record(
        LOGINS[client] + LOOP,
        prelude=PRELUDE + FETCH,
        python=with_clients(),
        env={"URL": server.url, "ASSERTION": str(assertion)},
    )
    assert "/token" in [path for _, path, _ in server.seen]
    assert ["/plain" in call.request_json for call in calls(recording.fixture, "http")] == [True] * 3
    assert not [call for call in recording.fixture.all_records() if getattr(call, "received", None) == b"signed"]
    recording.check(outputs=3)
