"""The small parsers of the dependency seams."""

from urllib.parse import urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kreplay.tap.core.build import OwnCode
from kreplay.tap.core.masking import MASK, Masker
from kreplay.tap.core.values.encoding import Encoder
from kreplay.tap.seams.calls.boundary.common import encode
from kreplay.tap.seams.calls.http.record.http_client import unchunk
from kreplay.tap.seams.calls.sql.common import understand


@given(st.lists(st.binary(min_size=1, max_size=40)), st.integers(0, 200))
def test_chunks_give_their_body_or_a_prefix_of_it(parts, length):
    framed = b"".join(b"%x;name=value\r\n%b\r\n" % (len(part), part) for part in parts) + b"0\r\n"
    assert unchunk(framed) == (b"".join(parts), True)
    body, whole = unchunk(framed[:length])
    assert b"".join(parts).startswith(body) and whole == (length >= len(framed))


@given(st.text(st.characters(codec="utf-8"), min_size=1).map("s3cr3t-{}-s3cr3t".format))
def test_a_url_comes_out_the_same_from_a_secret_and_from_its_mask(secret):
    def url(value):
        return "https://maps/v1?" + urlencode({"q": "a b", "k": value, "apiKey": value})

    live = Masker()
    live.learn(secret)
    assert live.url(url(secret)) == Masker().url(url(MASK)) == f"https://maps/v1?q=a+b&k={MASK}&apiKey={MASK}"


@given(st.binary().filter(lambda data: b"=" not in data and b'"' not in data))
def test_a_body_with_no_fields_keeps_its_bytes(data):
    assert Masker().body(b"password " + data) == b"password " + data


@pytest.mark.parametrize(
    ("sql", "verb", "kind"),
    [
        ("/* why */ select updated_at, 'delete from x' from t -- insert into", "SELECT", "read"),
        ("SELECT * FROM t FOR UPDATE SKIP LOCKED", "SELECT", "read"),
        ("(SELECT 1) UNION (SELECT 2)", "SELECT", "read"),
        ("WITH gone AS (DELETE FROM t RETURNING *) SELECT * FROM gone", "WITH", "write"),
        ("SELECT nextval('ids')", "SELECT", "write"),
        ("SELECT 1; DROP TABLE t", "SELECT", "write"),
        ("CALL settle(1)", "CALL", "write"),
        ("BEGIN; UPDATE t SET n = 1; COMMIT", "BEGIN", "write"),
        ("create unique index if not exists i on t (n);", "CREATE", "setup"),
        ("SET search_path TO shop", "SET", "setup"),
        ("SET LOCAL lock_timeout = 5", "SET", "read"),
        ("end", "COMMIT", "control"),
        ("ROLLBACK TO SAVEPOINT sa_1", "ROLLBACK TO", "control"),
    ],
)
def test_what_a_statement_does(sql, verb, kind):
    assert understand(sql)[1:] == (verb, kind)


def test_layout_counts_only_inside_quotes():
    assert understand("\n SELECT  'a  b',\n\t\"c  d\" ").sql == "SELECT 'a  b', \"c  d\""


@given(
    st.recursive(
        st.none() | st.integers() | st.text() | st.binary() | st.dates(),
        lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(st.sampled_from(["a", "b", "$c", 1]), inner),
    )
)
def test_the_engine_encodes_as_the_encoder_does(value):
    encoder = Encoder(OwnCode("/nowhere", []))
    assert repr(encode(encoder, value)) == repr(encoder.encode(value))
