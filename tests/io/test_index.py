import base64
import gzip
import json
from urllib.parse import urlsplit

import pytest
import trustme

from idlegap import api
from idlegap.core.errors import IdlegapError
from idlegap.drills.lab.server import free_port
from idlegap.io.index import client
from tests.support.faults import FailingProxy, forward_proxy, gateway
from tests.support.running import CASES, case, write
from tests.support.search import fill, request

pytestmark = pytest.mark.each_search_server


@pytest.fixture
def filled(index, monkeypatch):
    monkeypatch.setattr(client, "PAGE_SIZE", 20)
    return fill(index, ((key, {"id": key, "text": "x" * 200}) for key in range(150)))


def read(url, **settings):
    return api.index_documents(case(index={"source": url, **settings}))


def through(base, url):
    return base + urlsplit(url).path


def test_every_document_is_read_through_an_alias(filled):
    request("PUT", f"{filled}/_alias/{filled.rpartition('/')[2]}-alias")
    assert sorted(read(f"{filled}-alias")["id"]) == list(range(150))


@pytest.mark.parametrize("ending", ["-absent", "-absent*"])
def test_no_such_index_is_an_error(index, ending):
    with pytest.raises(IdlegapError, match="no such index"):
        read(index + ending)


def test_an_unassigned_shard_is_an_error(index):
    settings = {"number_of_replicas": 0, "routing.allocation.require._name": "nowhere"}
    request("PUT", f"{index}?wait_for_active_shards=0", {"settings": settings})
    with pytest.raises(IdlegapError, match="503"):
        read(index)


def test_an_expired_scroll_is_an_error(search, filled):
    def expire(asked, status, body):
        if "_scroll_id" in body:
            request("DELETE", f"{search}/_search/scroll", {"scroll_id": [body["_scroll_id"]]})
        return status, body

    with gateway(search, expire) as base, pytest.raises(IdlegapError, match="404"):
        read(through(base, filled))


FAULTS = {
    "timed out": lambda body: (200, body | {"timed_out": True}),
    "1 of 2 shards": lambda body: (200, body | {"_shards": {"total": 2, "successful": 1, "failed": 0}}),
    "documents arrived": lambda body: (200, body | {"hits": body["hits"] | {"hits": body["hits"]["hits"][1:]}}),
    "429": lambda body: (429, {}),
    "503": lambda body: (503, {}),
    "not the JSON": lambda body: (200, {"hello": "world"}),
}


@pytest.mark.parametrize("words", FAULTS)
def test_a_fault_on_a_later_page_is_an_error(search, filled, words, monkeypatch):
    monkeypatch.setattr(client, "PAUSES_SECONDS", (0,))

    def spoil(asked, status, body):
        return FAULTS[words](body) if (asked.command, asked.path) == ("POST", "/_search/scroll") else (status, body)

    with gateway(search, spoil) as base, pytest.raises(IdlegapError, match=words):
        read(through(base, filled))


@pytest.mark.parametrize("silently", [False, True])
def test_a_server_that_dies_or_goes_silent_is_an_error(search, filled, silently):
    with (
        FailingProxy(urlsplit(search).port, 20_000, silently) as proxy,
        pytest.raises(IdlegapError, match="did not answer"),
    ):
        read(through(f"http://127.0.0.1:{proxy.port}", filled), timeout_seconds=1)


def test_tls_and_credentials(search, filled, tmp_path, monkeypatch):
    authority, accepted = (
        trustme.CA(),
        ("Basic " + base64.b64encode(b"me:p@ss/word").decode(), "ApiKey a2V5OnNlY3JldA=="),
    )
    authority.cert_pem.write_to_path(ca_file := str(tmp_path / "ca.pem"))

    def guard(asked, status, body):
        return (status, body) if asked.headers.get("authorization") in accepted else (401, {})

    with gateway(search, guard, authority.issue_cert("127.0.0.1")) as base:
        url = through(base, filled)
        with pytest.raises(IdlegapError, match="TLS failed"):
            read(url)
        with pytest.raises(IdlegapError, match="401") as refused:
            read(url.replace("://", "://me:wrong-word@"), ca_file=ca_file)
        assert "wrong-word" not in str(refused.value)
        assert len(read(url.replace("://", "://me:p%40ss%2Fword@"), ca_file=ca_file)) == 150
        monkeypatch.setenv("IDLEGAP_INDEX_PASSWORD", "p@ss/word")
        assert len(read(url, user="me", ca_file=ca_file)) == 150
        monkeypatch.setenv("IDLEGAP_INDEX_API_KEY", "key:secret")
        assert len(read(url, ca_file=ca_file)) == 150


def test_the_environments_proxy_is_used_unless_no_proxy_names_the_host(search, filled, monkeypatch):
    with forward_proxy(urlsplit(search).port) as (proxy, seen), monkeypatch.context() as environment:
        environment.setenv("http_proxy", f"http://me:p%40ss-word@{proxy}")
        environment.setenv("no_proxy", "127.0.0.0/8")
        assert (len(read(filled)), seen) == (150, [])
        environment.setenv("no_proxy", "elsewhere.example")
        assert len(read(filled)) == 150
    assert {login for *_, login in seen} == {"Basic " + base64.b64encode(b"me:p@ss-word").decode()}


def test_a_proxy_that_is_down_is_named(monkeypatch):
    monkeypatch.setenv("http_proxy", f"127.0.0.1:{free_port()}")
    monkeypatch.setenv("no_proxy", "elsewhere.example")
    with pytest.raises(IdlegapError, match="NO_PROXY"):
        read(f"http://127.0.0.1:{free_port()}/products")


@pytest.mark.parametrize("is_proxied", [False, True])
def test_ca_file_is_the_only_authority_trusted(search, filled, tmp_path, monkeypatch, is_proxied):
    public, private = trustme.CA(), trustme.CA()
    public.cert_pem.write_to_path(public_file := str(tmp_path / "public.pem"))
    private.cert_pem.write_to_path(private_file := str(tmp_path / "private.pem"))
    # Each place from which the system, the client or `requests` could take further authorities.
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
        monkeypatch.setenv(name, public_file)
    monkeypatch.setattr("elastic_transport._node._http_urllib3.DEFAULT_CA_CERTS", public_file)
    with (
        gateway(search, certificate=public.issue_cert("127.0.0.1")) as base,
        forward_proxy(urlsplit(base).port) as (proxy, seen),
    ):
        monkeypatch.setenv("https_proxy", proxy if is_proxied else "")
        monkeypatch.setenv("no_proxy", "elsewhere.example")
        assert len(read(through(base, filled))) == 150
        with pytest.raises(IdlegapError, match="TLS failed"):
            read(through(base, filled), ca_file=private_file)
    assert bool(seen) == is_proxied


def test_a_cloud_id_names_the_host():
    cloud_id = "shop:" + base64.b64encode(b"cloud.example:443$abc$kibana").decode()
    address = client.SearchIndex("products", case(index={"cloud_id": cloud_id})).address
    assert address == "https://abc.cloud.example:443"


def test_a_server_that_is_down_is_an_error():
    with pytest.raises(IdlegapError, match="did not answer"):
        read(f"http://127.0.0.1:{free_port()}/products")


@pytest.mark.parametrize("name", ["saved.ndjson", "saved.ndjson.gz"])
def test_a_snapshot_keeps_every_digit_and_is_never_replaced(index, tmp_path, name):
    source = '{"big": 9007199254740993, "price": 0.10000000000000000010}'
    live, path = case(index={"source": fill(index, [(1, source)])}), tmp_path / name
    assert api.snapshot(live, path)["documents"] == 1
    assert source.encode() in (gzip.decompress(path.read_bytes()) if name.endswith("gz") else path.read_bytes())
    with pytest.raises(IdlegapError, match="it exists"):
        api.snapshot(live, path)
    request("PUT", f"{index}/_doc/1?refresh=true", source.replace("993", "992"))
    assert api.snapshot_changes(live, str(path), index)["field"].tolist() == ["big"]


def test_a_cut_snapshot_is_refused(tmp_path):
    api.snapshot(case(index={"source": str(CASES / "audits/sound/index.ndjson")}), tmp_path / "whole")
    lines = (tmp_path / "whole").read_text().splitlines(keepends=True)
    for text in ("".join(lines[:-1]), "".join(lines)[:-9]):
        with pytest.raises(IdlegapError, match="cut short"):
            read(write(tmp_path / "cut", text))
    with pytest.raises(IdlegapError, match="newer idlegap"):
        read(write(tmp_path / "new", json.dumps({"idlegap_snapshot": 2})))


@pytest.mark.parametrize("path", ["/_search/scroll", "/idlegap"])
def test_a_busy_server_is_asked_again_from_the_start(search, filled, path):
    refused = []

    def busy_once(asked, status, body):
        """The server has moved on to its next page, and that page is lost."""
        if asked.command == "POST" and asked.path.startswith(path) and not refused:
            refused.append(asked.path)
            return 429, {}
        return status, body

    with gateway(search, busy_once) as base:
        documents = read(through(base, filled))
    assert (len(refused), len(documents), documents["_id"].nunique()) == (1, 150, 150)


def test_a_closed_index_is_passed_over_among_logs_and_an_error_among_products(search, index):
    line = "[2026-11-02T08:00:00,100][INFO ][logstash.inputs.jdbc][main] (0.001000s) SELECT * FROM p WHERE at > 1"
    unindexed = {
        "properties": {"event": {"properties": {"original": {"type": "keyword", "index": False, "doc_values": False}}}}
    }
    for name in (index, f"{index}-old"):
        request("PUT", name, {"mappings": unindexed})
        request(
            "POST", f"{name}/_doc?refresh=true", {"@timestamp": "2026-11-02T08:00:00Z", "event": {"original": line}}
        )
    request("POST", f"{index}-old/_close")
    logs = {"paths": [f"{index}*"], "fields": {"message": "event.original"}}
    assert len(api.diagnose(case(logs=logs)).finding.logs_read) == 1
    with pytest.raises(IdlegapError, match="closed"):
        read(f"{index}*")
    request("DELETE", f"{index}-old")
