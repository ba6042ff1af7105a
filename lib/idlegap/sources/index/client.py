"""Elasticsearch 7.17 to 9 and OpenSearch on one path: plain JSON through the client's transport."""

import base64
import os
import re
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from threading import Event
from typing import TYPE_CHECKING, Any, TypeVar
from urllib.parse import quote, unquote

import msgspec

from idlegap.model import secrets
from idlegap.model.case import Case
from idlegap.model.errors import IdlegapError
from idlegap.model.progress import progress
from idlegap.sources.json_text import parse_json

if TYPE_CHECKING:
    from elasticsearch import Elasticsearch

PAGE_SIZE, SLICES, KEEP_SCROLL = 5000, 2, "2m"
_URL = r"(?P<scheme>https?)://(?:(?P<user>[^:/]*)(?::(?P<password>.*))?@)?(?P<host>[^/@]+)(?P<prefix>/[^?]*)?/(?P<index>[^/?]+)/?"
Batch = TypeVar("Batch")


class Hit(msgspec.Struct, omit_defaults=True):
    index: str | None = msgspec.field(name="_index", default=None)
    id: str | int | None = msgspec.field(name="_id", default=None)
    source: msgspec.Raw = msgspec.field(name="_source", default=msgspec.Raw())
    routing: str | None = msgspec.field(name="_routing", default=None)


class _Total(msgspec.Struct):
    value: int
    relation: str


class _Hits(msgspec.Struct):
    hits: list[Hit]
    total: _Total


class _Shards(msgspec.Struct):
    total: int
    successful: int
    failed: int = 0


class _Page(msgspec.Struct):
    hits: _Hits
    timed_out: bool
    shards: _Shards = msgspec.field(name="_shards")
    scroll_id: str | None = msgspec.field(name="_scroll_id", default=None)
    clusters: dict[str, Any] = msgspec.field(name="_clusters", default={})


_PAGE = msgspec.json.Decoder(_Page)


def _client(place: dict[str, Any]) -> "Elasticsearch":
    # Imported here: it takes a third of a second, which a diagnosis of files should not pay.
    from elasticsearch import Elasticsearch
    from elasticsearch.serializer import JsonSerializer

    class Unparsed(JsonSerializer):
        def loads(self, data: bytes) -> bytes:
            return data

    # A scroll that is sent again returns the next page, so nothing may be retried.
    return Elasticsearch(**place, max_retries=0, serializers={"application/json": Unparsed()})


class SearchIndex:
    def __init__(self, source: str, case: Case) -> None:
        settings = case.index
        found = re.fullmatch(_URL, source.strip())
        if not found and ("://" in source or not settings.cloud_id):
            raise IdlegapError("An index URL must name the index or alias, as in https://HOST:9200/products.")
        parts = found.groupdict() if found else {"index": source}
        self.index = unquote(parts["index"])
        self.name = f"{parts.get('host') or 'Elastic Cloud'}/{self.index}"
        self.headers = {"accept": "application/json", "content-type": "application/json"}
        self.headers |= _authorization(
            unquote(parts.get("user") or "") or settings.user, unquote(parts.get("password") or "")
        )
        place: dict[str, Any] = {"cloud_id": settings.cloud_id}
        if found:
            port = "" if re.search(r":\d+$", parts["host"]) else ":443" if parts["scheme"] == "https" else ":80"
            place = {"hosts": f"{parts['scheme']}://{parts['host']}{port}{parts['prefix'] or ''}"}
        if settings.ca_file and parts.get("scheme") != "http":
            place["ca_certs"] = str(case.path(settings.ca_file))
        try:
            self.client = _client(place)
        except (ValueError, OSError) as error:
            raise IdlegapError(f"{self.name}: the address, Cloud ID or CA file is not usable: {error}") from None
        self.timeout_seconds = settings.timeout_seconds

    def close(self) -> None:
        self.client.close()

    def request(self, method: str, path: str, body: dict[str, Any] | None = None) -> bytes:
        from elastic_transport import TlsError, TransportError

        try:
            meta, reply = self.client.transport.perform_request(
                method, path, headers=self.headers, body=body, request_timeout=self.timeout_seconds
            )
        except TlsError as error:
            raise IdlegapError(
                f"{self.name}: TLS failed ({error.message}). For a private CA, give --ca-file."
            ) from None
        except TransportError as error:
            raise IdlegapError(
                f"{self.name}: the search server did not answer in full ({type(error).__name__})."
            ) from None
        data = reply if isinstance(reply, bytes) else str(reply).encode()
        if meta.status != 200:
            reason = re.search(rb'"reason" ?: ?"((?:[^"\\]|\\.){1,300})', data)
            hints = {
                401: " Set IDLEGAP_INDEX_API_KEY, or a user and IDLEGAP_INDEX_PASSWORD.",
                429: " It is too busy; try again later.",
            }
            said = reason[1].decode(errors="replace") if reason else "no reason given"
            raise IdlegapError(
                f"{self.name}: the search server answered {meta.status}: {said}.{hints.get(meta.status, '')}"
            )
        return data

    def _page(self, path: str, body: dict[str, Any]) -> _Page:
        page: _Page = parse_json(self.request("POST", path, body), self.name, _PAGE)
        shards = page.shards
        if shards.total == 0:
            raise IdlegapError(f"{self.name}: no index matches that name.")
        left_out = any(page.clusters.get(name) for name in ("skipped", "partial", "failed"))
        if page.timed_out or shards.failed or shards.successful < shards.total or left_out:
            why = "the search timed out" if page.timed_out else f"{shards.successful} of {shards.total} shards answered"
            raise IdlegapError(f"{self.name}: the read is partial: {why}. Try again when the cluster is healthy.")
        return page

    def pages(self, search: dict[str, Any]) -> Generator[tuple[list[Hit], int], None, None]:
        """Every hit of a search, with their total, or an error."""
        options = "allow_partial_search_results=false&allow_no_indices=false&expand_wildcards=open,closed"
        body = {"size": PAGE_SIZE, "sort": ["_doc"], "track_total_hits": True, **search}
        page = self._page(f"/{quote(self.index, safe='*,:')}/_search?scroll={KEEP_SCROLL}&{options}", body)
        total, seen = page.hits.total, 0
        try:
            while page.hits.hits and seen <= total.value:
                if not all(hit.source for hit in page.hits.hits):
                    raise IdlegapError(f"{self.name}: its documents keep no _source, so they cannot be read.")
                seen += len(page.hits.hits)
                yield page.hits.hits, total.value
                page = self._page("/_search/scroll", {"scroll": KEEP_SCROLL, "scroll_id": page.scroll_id})
        finally:
            with suppress(IdlegapError):  # it expires by itself
                self.request("DELETE", "/_search/scroll", {"scroll_id": [page.scroll_id]})
        if seen != total.value or total.relation != "eq":
            raise IdlegapError(f"{self.name}: the read is partial: {seen} of {total.value} documents arrived.")

    def read(
        self, search: dict[str, Any], convert: Callable[[list[Hit]], Batch], stop: Event | None = None
    ) -> list[Batch]:
        stop = stop or Event()

        def read_slice(number: int) -> list[Batch]:
            batches: list[Batch] = []
            with closing(self.pages({**search, "slice": {"id": number, "max": SLICES}})) as pages:
                for hits, total in pages:
                    if stop.is_set():
                        raise IdlegapError(f"{self.name}: the read was stopped.")
                    bar.total = (bar.total or 0) + (0 if batches else total)
                    batches.append(convert(hits))
                    bar.update(len(hits))
            return batches

        with progress(self.index, unit="documents") as bar, ThreadPoolExecutor(SLICES) as pool:
            try:
                return [batch for batches in pool.map(read_slice, range(SLICES)) for batch in batches]
            finally:
                stop.set()


def _authorization(user: str | None, password: str) -> dict[str, str]:
    key = os.environ.get("IDLEGAP_INDEX_API_KEY", "").strip()
    secrets.remember(password)
    if key and not password:
        scheme, token = "ApiKey", base64.b64encode(key.encode()).decode() if ":" in key else key
    elif user:
        login = f"{user}:{password or os.environ.get('IDLEGAP_INDEX_PASSWORD', '')}"
        scheme, token = "Basic", base64.b64encode(login.encode()).decode()
    else:
        return {}
    secrets.remember(token)
    return {"authorization": f"{scheme} {token}"}
