"""Elasticsearch itself, with TLS, and accounts that may only read."""

import json
import ssl

import pytest
import trustme

from tests.support.notebooks import run_with_a_person
from tests.support.running import answer, process, write
from tests.support.search import private_search, request

pytestmark = pytest.mark.server
READER = {"indices": [{"names": ["products"], "privileges": ["read"]}]}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """The options of an audit in which product 2 is stale, and a function that asks the server as its admin."""
    folder, authority, tls = tmp_path_factory.mktemp("secured"), trustme.CA(), ssl.create_default_context()
    authority.configure_trust(tls)
    authority.cert_pem.write_to_path(folder / "ca.pem")
    with private_search("elasticsearch", authority) as url:

        def as_admin(method, path, body):
            return request(method, url + path, body, tls)

        for key in (1, 2, 3):
            as_admin("PUT", f"/products/_doc/{key}?refresh=true", {"id": key, "name": "Lamp"})
        as_admin("PUT", "/_security/role/reader", READER)
        as_admin("PUT", "/_security/user/ana", {"password": "p@ss/word", "roles": ["reader"]})
        products = write(folder / "products.csv", "id,name\n1,Lamp\n2,Desk\n3,Lamp\n")
        yield ["audit", "--products", products, "--index", f"{url}/products", "--ca-file", folder / "ca.pem"], as_admin


def test_a_password(shop, monkeypatch):
    monkeypatch.setenv("IDLEGAP_INDEX_PASSWORD", "p@ss/word")
    status, found = answer(*shop[0], "--user", "ana")
    assert (status, found["stale"], found["checked"]) == (1, ["2"], 3)


@pytest.mark.parametrize("form", ["{encoded}", "{id}:{api_key}"])
def test_an_api_key(shop, monkeypatch, form):
    options, as_admin = shop
    key = as_admin("POST", "/_security/api_key", {"name": "audit", "role_descriptors": {"reader": READER}})
    monkeypatch.setenv("IDLEGAP_INDEX_API_KEY", form.format(**key))
    assert json.loads(process(*options, "--json").stdout)["stale"] == ["2"]


def test_a_wrong_password_and_an_unknown_authority_are_named(shop, monkeypatch):
    monkeypatch.setenv("IDLEGAP_INDEX_PASSWORD", "wrong-word")
    status, message = answer(*shop[0], "--user", "ana")
    assert (status, "401" in message, "wrong-word" in message) == (2, True, False)
    status, message = answer(*shop[0][:-2], "--user", "ana")
    assert (status, "--ca-file" in message) == (2, True)


@pytest.mark.parametrize(
    ("typed", "shown"), [("p@ss/word", "1 product is damaged"), ("wrong-word", "Run the cell again")]
)
def test_a_notebook_asks_once_for_a_missing_password(shop, typed, shown):
    _, _, products, _, url, _, ca_file = map(str, shop[0])
    settings = {"catalog": {"products": products}, "index": {"source": url, "user": "ana", "ca_file": ca_file}}
    prompts, output = run_with_a_person(f"from idlegap import api\napi.audit(api.Case.of({settings}))", typed, typed)
    assert (len(prompts), shown in output, typed in output) == (1, True, False)
