"""Reads the requests of each service in an index: the unusual ones whole, and the rest as counts."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from idlegap.core.case import LogFields
from idlegap.core.errors import IdlegapError
from idlegap.core.times import MINUTE
from idlegap.io.index.client import SearchIndex
from idlegap.logs.answers import Answer, answer_of
from idlegap.logs.request_index.buckets import as_attempts, count_in_buckets
from idlegap.logs.request_index.documents import LONG_WAIT_SECONDS, fetch_requests, fetch_sample
from idlegap.logs.request_index.queries import Query, RequestFields, all_of, any_of, none_of
from idlegap.logs.request_index.short_gaps import shortest_gap_that_matters
from idlegap.logs.routes import PROBES
from idlegap.logs.usual import PLAIN_WAIT_SECONDS, limits_by_page

FEW_REQUESTS = 20_000  # so few are simply fetched
MOST_SERVICES = 200
BUCKET_SECONDS = (1, 2, 5, 10, 20, 30, 60, 120, 300, 600, 1200, 1800)
SURVEY_SECONDS = 30 * MINUTE
REQUESTS_PER_BUCKET = 12  # a bucket takes about 90 bytes, so this keeps a request under 10
MOST_BUCKETS = 60_000
FEWEST_PER_BUCKET = 2  # with fewer, fetching the requests costs little more than counting them
MOST_ROUTES = 40  # failing routes that are counted apart
OTHER_ROUTES = "/…"
TIMES_AS_OFTEN = 4  # routes that fail this much more seldom than the worst may use no connection
SAMPLED_REQUESTS = 500  # show what is usual on each route
MOST_STATUSES = 8  # that are counted; requests with a rarer one are fetched
MOST_ODD_SHARE = 0.1  # of a route's requests that are fetched for being slow, and for being short


@dataclass(frozen=True)
class _Stratum:
    """Routine requests that are alike in whether they may have used the connection."""

    query: Query
    status: int
    routes: dict[str, int]  # how many of the requests each has


@dataclass(frozen=True)
class _Service:
    """One service's requests in an index."""

    index: SearchIndex
    query: Query
    fields: RequestFields
    names: LogFields

    def aggregated(self, query: Query, aggregation: dict[str, Any]) -> dict[str, Any]:
        reply = self.index.search(
            {"query": all_of(self.query, query), "size": 0, "aggs": {"a": aggregation}}, "aggregations"
        )
        return dict(reply["aggregations"]["a"])

    def counts(self, query: Query, parts: dict[str, Query]) -> dict[str, int]:
        """Count the requests that match `query` and each of the parts."""
        buckets = self.aggregated(query, {"filters": {"filters": parts}})["buckets"] if parts else {}
        return {name: bucket["doc_count"] for name, bucket in buckets.items() if bucket["doc_count"]}

    def can_match_patterns(self) -> bool:
        """Return whether the cluster lets us tell routes apart, which `search.allow_expensive_queries` can forbid."""
        try:
            self.index.search({"query": self.fields.is_a_probe, "size": 0, "terminate_after": 1}, "took")
        except IdlegapError as error:
            if "allow_expensive_queries" not in str(error):
                raise
            return False
        return True

    def fetch(self, query: Query) -> pl.DataFrame:
        return fetch_requests(self.index, all_of(self.query, query), self.fields, self.names)


@dataclass(frozen=True)
class _Routine:
    """The requests that the cluster only counts: those with a common status that are neither slow nor short."""

    query: Query
    statuses: list[int]
    sample: pl.DataFrame  # of the served requests

    @classmethod
    def of(cls, service: _Service) -> "_Routine":
        fields = service.fields
        buckets = service.aggregated(all_of(), {"terms": {"field": fields.status, "size": MOST_STATUSES}})["buckets"]
        common = pl.DataFrame({"status": pl.Series([bucket["key"] for bucket in buckets]).cast(pl.Int16, strict=False)})
        answered = answer_of(pl.col("status")).is_in([Answer.SERVED, Answer.MAYBE_SERVED, Answer.TURNED_AWAY])
        statuses = common.filter(answered, pl.col("status") >= 100)["status"].to_list()
        served = all_of(service.query, fields.has_status(200, 201), none_of(fields.is_a_probe))
        sample = fetch_sample(service.index, served, fields, service.names, SAMPLED_REQUESTS)
        unusual = [fields.is_slower(LONG_WAIT_SECONDS)]
        # The cluster tells requests apart by their route alone.
        pages, _ = limits_by_page(sample.with_columns(method=None, depth=None))
        for route, slow_from, short_below in pages["route", "slow_from", "short_below"].rows():
            own = sample.filter(pl.col("route") == route)
            slow_from = max(slow_from or PLAIN_WAIT_SECONDS, own["seconds"].quantile(1 - MOST_ODD_SHARE) or 0)
            short_below = min(short_below or 0, (own["bytes"].quantile(MOST_ODD_SHARE) or 0) + 1)
            is_short = all_of(fields.has_status(200), fields.is_shorter(short_below))
            unusual.append(all_of(fields.is_on(route), any_of(fields.is_slower(slow_from), is_short)))
        return cls(all_of(fields.has_status(*statuses), none_of(*unusual)), statuses, sample)


def _route_groups(service: _Service, routine: _Routine, unusual: pl.DataFrame) -> list[list[str]]:
    """Return the routes that are most often in trouble, and the other routes that have been."""
    failed = dict(unusual["route"].value_counts(sort=True).head(MOST_ROUTES).iter_rows())
    passed = service.counts(routine.query, {route: service.fields.is_on(route) for route in failed})
    rates = {route: count / (count + passed.get(route, 0)) for route, count in failed.items()}
    # The route with most failures sets the scale, since a rare route's rate may be high by chance.
    least = next(iter(rates.values()), 0) / TIMES_AS_OFTEN
    return [[route for route in rates if rates[route] >= least], [route for route in rates if rates[route] < least]]


def _strata(service: _Service, routine: _Routine, route_groups: list[list[str]]) -> Iterator[_Stratum]:
    fields = service.fields
    elsewhere = {OTHER_ROUTES: none_of(*(fields.is_on(*routes) for routes in route_groups))}
    for by_route in (*({route: fields.is_on(route) for route in routes} for routes in route_groups), elsewhere):
        for status in routine.statuses:
            answered = all_of(routine.query, none_of(fields.is_a_probe), fields.has_status(status))
            if counts := service.counts(answered, by_route):
                yield _Stratum(all_of(answered, any_of(*by_route.values())), status, counts)


def _bucket_seconds(service: _Service, strata: list[_Stratum], longest: float) -> int | None:
    """Return the shortest bucket that the budget allows, up to `longest`. None if counting would save nothing."""
    surveys = (
        count_in_buckets(service.index, all_of(service.query, stratum.query), service.fields, SURVEY_SECONDS)
        for stratum in strata
    )
    survey = pl.concat(page for pages in surveys for page in pages)
    counts, spans = survey["count"].to_numpy(), (survey["last"] - survey["first"]).to_numpy()
    buckets = {
        seconds: np.minimum(counts, spans // seconds + 1).sum() for seconds in BUCKET_SECONDS if seconds <= longest
    }
    budget = min(counts.sum() / REQUESTS_PER_BUCKET, MOST_BUCKETS)
    seconds = next((seconds for seconds in buckets if buckets[seconds] <= budget), max(buckets, default=None))
    return seconds if seconds and FEWEST_PER_BUCKET * buckets[seconds] <= counts.sum() else None


def _counted(service: _Service, strata: list[tuple[_Stratum, int]], sample: pl.DataFrame) -> pl.DataFrame:
    """Return weighted attempts for strata that each come with their length of bucket."""
    pages = (
        page.with_columns(stratum=number)
        for number, (stratum, seconds) in enumerate(strata)
        for page in count_in_buckets(service.index, all_of(service.query, stratum.query), service.fields, seconds)
    )
    attempts, parts = as_attempts(pl.concat(pages)), []
    for number, (stratum, _) in enumerate(strata):
        own = attempts.filter(pl.col("stratum") == number).drop("stratum")
        # The buckets do not tell these routes apart, so each gets its share of the attempts at random.
        shares = np.array(list(stratum.routes.values())) / sum(stratum.routes.values())
        routes = pl.Series(list(stratum.routes)).gather(
            np.random.default_rng(0).choice(len(shares), len(own), p=shares)
        )
        parts.append(own.with_columns(route=routes, status=pl.lit(stratum.status, pl.Int16)))
    # Each gets its route's usual values, so that the fetched requests stand out as they would in a log.
    usual = sample.group_by("route").agg(pl.col("method", "depth").mode().first(), pl.col("seconds", "bytes").median())
    counted = pl.concat(parts).join(usual, on="route", how="left", maintain_order="left")
    return counted.with_columns(pl.col("seconds").fill_null(pl.lit(sample["seconds"].median(), pl.Float64)))


def _requests_of(service: _Service, total: int) -> pl.DataFrame:
    fields = service.fields
    if total <= FEW_REQUESTS or not service.can_match_patterns():
        return service.fetch(all_of())
    routine = _Routine.of(service)
    fetched = service.fetch(none_of(routine.query))
    is_quick_leaver = (answer_of(pl.col("status")) == Answer.UNANSWERED) & (pl.col("seconds") < LONG_WAIT_SECONDS)
    unusual = fetched.filter(~is_quick_leaver.fill_null(False), pl.col("route") != PROBES)
    route_groups = _route_groups(service, routine, unusual)
    strata = list(_strata(service, routine, route_groups))
    turned_away = [one for one in routine.statuses if pl.select(answer_of(pl.lit(one))).item() == Answer.TURNED_AWAY]
    uses = all_of(
        service.query, fields.is_on(*route_groups[0]), none_of(fields.is_a_probe, fields.has_status(*turned_away))
    )
    # A request that hung was logged long after it began, and others may have come in between.
    shortest = shortest_gap_that_matters(service.index, uses, fields, unusual.with_columns(logged="time"))
    seconds = _bucket_seconds(service, strata, longest=shortest / 2) if strata else None
    if seconds is None:
        return pl.concat([fetched, service.fetch(routine.query)])
    probes = _Stratum(all_of(routine.query, fields.is_a_probe), 200, {PROBES: 1})
    counted = _counted(service, [*((stratum, seconds) for stratum in strata), (probes, SURVEY_SECONDS)], routine.sample)
    return pl.concat([fetched, counted], how="diagonal")


def requests_by_service(
    index: SearchIndex, query: Query, fields: RequestFields, names: LogFields
) -> Iterator[tuple[str, pl.DataFrame]]:
    """Yield the name of each service that has requests which match the query, and those requests."""
    everything = _Service(index, all_of(query, fields.is_a_request), fields, names)
    queries: dict[str, Query] = {"": all_of()}
    if fields.service:
        buckets = everything.aggregated(all_of(), {"terms": {"field": fields.service, "size": MOST_SERVICES + 1}})[
            "buckets"
        ]
        if len(buckets) > MOST_SERVICES:
            raise IdlegapError(
                f"{index.name}: it has more services than the limit of {MOST_SERVICES}. Use a filtered alias."
            )
        queries = {str(bucket["key"]): {"term": {fields.service: bucket["key"]}} for bucket in buckets}
        queries[""] = none_of({"exists": {"field": fields.service}})
    by_number = {str(number): own for number, own in enumerate(queries.values())}
    for number, total in everything.counts(all_of(), by_number).items():
        service = _Service(index, all_of(everything.query, by_number[number]), fields, names)
        yield list(queries)[int(number)], _requests_of(service, total)
