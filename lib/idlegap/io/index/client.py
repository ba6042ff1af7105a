"""Reads Elasticsearch 7.17 to 9 and OpenSearch, with the same JSON requests for all of them."""

import base64
import os
import re
from collections.abc import Callable, Generator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from threading import Event
from typing import Any, TypeVar
from urllib.parse import quote, unquote

import msgspec

from idlegap.core import secrets
from idlegap.core.case import Case
from idlegap.core.errors import IdlegapError
from idlegap.core.progress import progress
from idlegap.io.json_text import parse_json
from idlegap.io.passwords import LoginError, asking_if_refused, typed_password
from idlegap.io.tables.table import IndexMapping
from idlegap.io.tls import verifying_context

PAGE_SIZE = 5000  # half of what an index allows by default
SLICES = 2  # one page is converted while another is fetched
SCROLL_KEEP_ALIVE = "2m"  # the longest pause allowed between two pages
_URL = r"(?P<scheme>https?)://(?:(?P<user>[^:/]*)(?::(?P<password>.*))?@)?(?P<host>[^/@]+)(?P<prefix>/[^?]*)?/(?P<index>[^/?]+)/?"
BUSY_STATUSES = (429, 502, 503, 504)
PAUSES_SECONDS = (0.5, 2, 8)  # a full queue or a restarting proxy clears in seconds; a longer wait hides an outage
_OPTIONS = "allow_partial_search_results=false&allow_no_indices=false"
_JSON_HEADERS = {"accept": "application/json", "content-type": "application/json"}
_INTEGER_TYPES = {"byte", "short", "integer", "long", "unsigned_long"}
Batch = TypeVar("Batch")


class BusyError(IdlegapError):
    """The server is temporarily unavailable, so the read may be retried."""

    pass


class Hit(msgspec.Struct, omit_defaults=True):
    """A document in a search response or a dump, with its source left as unparsed JSON."""

    index: str | None = msgspec.field(name="_index", default=None)
    id: str | int | None = msgspec.field(name="_id", default=None)
    source: msgspec.Raw = msgspec.field(name="_source", default=msgspec.Raw())
    routing: str | None = msgspec.field(name="_routing", default=None)
    seq_no: int | None = msgspec.field(name="_seq_no", default=None)
    primary_term: int | None = msgspec.field(name="_primary_term", default=None)
    fields: dict[str, list[Any]] = {}  # those that the search asked for by name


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


class _Reply(msgspec.Struct, kw_only=True):
    timed_out: bool
    shards: _Shards = msgspec.field(name="_shards")
    clusters: dict[str, Any] = msgspec.field(name="_clusters", default={})


class _Page(_Reply):
    hits: _Hits
    scroll_id: str | None = msgspec.field(name="_scroll_id", default=None)


_PAGE, _REPLY = msgspec.json.Decoder(_Page), msgspec.json.Decoder(_Reply)


def _with_retries(attempt: Callable[[], Batch], stop: Event) -> Batch:
    """Call `attempt`, and retry after each of `PAUSES_SECONDS` while the server is busy.

    `attempt` must restart its read from the beginning, since a repeated scroll request returns the next page.
    """
    for seconds in PAUSES_SECONDS:
        with suppress(BusyError):
            return attempt()
        if stop.wait(seconds):
            break
    return attempt()


class SearchIndex:
    """A read-only client for an index, alias or index pattern. A partial read is always an error."""

    def __init__(self, source: str, case: Case, include_closed: bool = True) -> None:
        """Prepare a client for an index URL, or for an index name if the case has a Cloud ID.

        By default, a pattern that matches a closed index fails, since that index's documents cannot be read.
        """
        from idlegap.io.index.transport import Transport, cloud_address  # slow to import, and not always needed

        settings = case.index
        match = re.fullmatch(_URL, source.strip())
        if not match and ("://" in source or not settings.cloud_id):
            raise IdlegapError("An index URL must name the index or alias, as in https://HOST:9200/products.")
        parts = match.groupdict("") if match else {"index": source}
        self.index = unquote(parts["index"])
        self.name = f"{parts.get('host', 'Elastic Cloud')}/{self.index}"
        wildcards = "open,closed" if include_closed else "open"
        self.search_path = f"/{quote(self.index, safe='*,:')}/_search?{_OPTIONS}&expand_wildcards={wildcards}"
        self.fields_path = f"/{quote(self.index, safe='*,:')}/_field_caps?expand_wildcards={wildcards}"
        self.mapping_path = f"/{quote(self.index, safe='*,:')}/_mapping?filter_path=*.mappings._source"
        self.filters_path = f"/{quote(self.index, safe='*,:')}/_alias?filter_path=*.aliases.*.filter"
        self.timeout_seconds = settings.timeout_seconds
        self.user = unquote(parts.get("user", "")) or settings.user
        self.authorization = _authorization(self.user, unquote(parts.get("password", "")))
        try:
            if match:
                self.address = f"{parts['scheme']}://{parts['host']}{parts['prefix']}"
            else:
                self.address = cloud_address(str(settings.cloud_id))
            tls = None
            if self.address.startswith("https"):
                tls = verifying_context(case.path(settings.ca_file) if settings.ca_file else None)
            self.transport = Transport(self.address, self.name, tls, SLICES)
        except (ValueError, OSError) as error:
            raise IdlegapError(f"{self.name}: the address, Cloud ID, proxy or CA file is not usable: {error}") from None
        self.login = f"{self.user} at {self.address}"

    def close(self) -> None:
        self.transport.close()

    def request(self, method: str, path: str, body: dict[str, Any] | None) -> bytes:
        """Send a request, and return the body of the reply. Any status but 200 is an error."""
        return asking_if_refused(self.login, lambda: self._request(method, path, body))

    def _request(self, method: str, path: str, body: dict[str, Any] | None) -> bytes:
        typed = typed_password(self.login)
        headers = _JSON_HEADERS | (_authorization(self.user, typed) if typed else self.authorization)
        status, data = self.transport.send(
            method, path, headers, None if body is None else msgspec.json.encode(body), self.timeout_seconds
        )
        if status != 200:
            reason = re.search(rb'"reason" ?: ?"((?:[^"\\]|\\.){1,300})', data)
            hints = {
                401: " Set IDLEGAP_INDEX_API_KEY, or a user and IDLEGAP_INDEX_PASSWORD.",
                429: " It is too busy; try again later.",
            }
            reason_text = reason[1].decode(errors="replace") if reason else "no reason given"
            message = f"{self.name}: the search server answered {status}: {reason_text}.{hints.get(status, '')}"
            if status == 401 and self.user:
                raise LoginError(message)
            raise BusyError(message) if status in BUSY_STATUSES else IdlegapError(message)
        return data

    def _page(self, path: str, body: dict[str, Any]) -> _Page:
        """Fetch one page of hits, and raise an error unless every shard answered in time."""
        page: _Page = parse_json(self.request("POST", path, body), self.name, _PAGE)
        self._refuse_if_partial(page)
        return page

    def _refuse_if_partial(self, page: _Reply) -> None:
        shards = page.shards
        if shards.total == 0:
            raise IdlegapError(f"{self.name}: no index matches that name.")
        left_out = any(page.clusters.get(name) for name in ("skipped", "partial", "failed"))
        if page.timed_out or shards.failed or shards.successful < shards.total or left_out:
            why = "the search timed out" if page.timed_out else f"{shards.successful} of {shards.total} shards answered"
            raise IdlegapError(f"{self.name}: the read is partial: {why}. Try again when the cluster is healthy.")

    def search(self, body: dict[str, Any], kept: str) -> dict[str, Any]:
        """Run one search, and return the parts of the reply that the `filter_path` in `kept` names."""
        path = f"{self.search_path}&filter_path=timed_out,_shards,_clusters,{kept}"
        data = _with_retries(lambda: self.request("POST", path, {"track_total_hits": False, **body}), Event())
        self._refuse_if_partial(parse_json(data, self.name, _REPLY))
        return dict(msgspec.json.decode(data))

    def _get(self, path: str) -> Any:
        return parse_json(_with_retries(lambda: self.request("GET", path, None), Event()), self.name)

    def countable_fields(self, names: list[str]) -> set[str]:
        """Return those of the fields that can be searched and aggregated in every index that has them."""
        fields = self._get(f"{self.fields_path}&fields={quote(','.join(names), safe=',')}")["fields"]
        return {name for name, types in fields.items() if all(kind["aggregatable"] for kind in types.values())}

    def mapping(self) -> IndexMapping:
        """Return as much of the mapping as this account may see."""
        fields, indexes, sources, filters = {}, [], [], {}
        with suppress(IdlegapError):  # an account that can only read is refused the second request
            capabilities = self._get(f"{self.fields_path}&fields=*")
            fields, indexes = capabilities["fields"], capabilities["indices"]
            sources = [index["mappings"]["_source"] for index in self._get(self.mapping_path).values()]
            filters = self._get(self.filters_path)
        return IndexMapping(
            excludes=tuple(pattern for source in sources for pattern in source.get("excludes", ())),
            includes=tuple(pattern for source in sources for pattern in source.get("includes", ())),
            integers=tuple(name for name, types in fields.items() if _INTEGER_TYPES & set(types) and name[0] != "_"),
            rolled_over=_rolled_over(indexes),
            is_filtered=any(
                not index["aliases"].keys().isdisjoint(self.index.split(",")) for index in filters.values()
            ),
        )

    def hits(self, search: dict[str, Any]) -> list[Hit]:
        """Return the first page of a search.

        This opens no scroll, since a read-only account cannot close one, and a cluster allows only 500.
        """
        body = {**search, "track_total_hits": True}
        return _with_retries(lambda: self._page(self.search_path, body), Event()).hits.hits

    def with_id(self, key: str) -> list[Hit]:
        """Return the documents that have this id."""
        return self.hits({"query": {"ids": {"values": [key]}}})

    def pages(self, search: dict[str, Any]) -> Generator[tuple[list[Hit], int], None, None]:
        """Yield each page of a search with the total number of hits. Raise an error if any hit is missing."""
        body = {"size": PAGE_SIZE, "sort": ["_doc"], "track_total_hits": True, **search}
        page = self._page(f"{self.search_path}&scroll={SCROLL_KEEP_ALIVE}", body)
        total, seen = page.hits.total, 0
        try:
            while page.hits.hits and seen <= total.value:
                if not all(hit.source for hit in page.hits.hits):
                    raise IdlegapError(f"{self.name}: its documents keep no _source, so they cannot be read.")
                seen += len(page.hits.hits)
                yield page.hits.hits, total.value
                page = self._page("/_search/scroll", {"scroll": SCROLL_KEEP_ALIVE, "scroll_id": page.scroll_id})
        finally:
            with suppress(IdlegapError):  # the scroll expires by itself
                self.request("DELETE", "/_search/scroll", {"scroll_id": [page.scroll_id]})
        if seen != total.value or total.relation != "eq":
            raise IdlegapError(f"{self.name}: the read is partial: {seen} of {total.value} documents arrived.")

    def read_whole_documents(
        self, convert: Callable[[list[Hit]], Batch], stop: Event | None, query: dict[str, Any] | None = None
    ) -> list[Batch]:
        """Read every document that matches, as `read` does, with its sequence number and its vectors too.

        Elasticsearch 9.2 leaves vectors out unless it is asked for them, and older servers refuse that option.
        """
        search: dict[str, Any] = {"seq_no_primary_term": True, "query": query or {"match_all": {}}}
        with_vectors = {"_source": {"exclude_vectors": False}}
        with suppress(IdlegapError):
            self.request("POST", self.search_path, {"size": 0, **with_vectors})
            search |= with_vectors
        return self.read(search, convert, stop)

    def read(
        self, search: dict[str, Any], convert: Callable[[list[Hit]], Batch], stop: Event | None = None
    ) -> list[Batch]:
        """Read all the hits of a search in parallel slices, and return the result of `convert` for each page.

        Setting `stop` abandons the read. This method also sets `stop` when it ends.
        """
        stop = stop or Event()

        def read_slice(number: int) -> list[Batch]:
            batches: list[Batch] = []
            with closing(self.pages({**search, "slice": {"id": number, "max": SLICES}})) as pages:
                for hits, total in pages:
                    if stop.is_set():
                        raise IdlegapError(f"{self.name}: the read was stopped.")
                    if not batches:  # each page repeats the slice's total
                        bar.total = (bar.total or 0) + total
                    batches.append(convert(hits))
                    bar.update(len(hits))
            return batches

        with progress(self.index, unit="documents") as bar, ThreadPoolExecutor(SLICES) as pool:
            try:
                slices = pool.map(lambda number: _with_retries(partial(read_slice, number), stop), range(SLICES))
                return [batch for batches in slices for batch in batches]
            finally:
                stop.set()


def _rolled_over(indexes: list[str]) -> tuple[str, ...]:
    """Return the indexes that have a successor. A rollover gives it the next number, as in `shop-000002`."""
    numbered = sorted(name for name in indexes if re.search(r"-[0-9]{6}$", name))
    latest = {re.sub(r"[0-9.-]+$", "", name): name for name in numbered}
    return tuple(name for name in numbered if name not in latest.values())


def _authorization(user: str | None, password: str) -> dict[str, str]:
    """Return the Authorization header, if any. A password in the URL takes precedence over an API key."""
    key = os.environ.get("IDLEGAP_INDEX_API_KEY", "").strip()
    secrets.remember(password)
    if key and not password:
        scheme = "ApiKey"
        token = base64.b64encode(key.encode()).decode() if ":" in key else key  # ID:KEY, or encoded already
    elif user:
        login = f"{user}:{password or os.environ.get('IDLEGAP_INDEX_PASSWORD', '')}"
        scheme, token = "Basic", base64.b64encode(login.encode()).decode()
    else:
        return {}
    secrets.remember(token)
    return {"authorization": f"{scheme} {token}"}
