"""A learned pattern must read each line as the formats' own patterns do."""

import random

import pytest

from idlegap import api
from idlegap.logs.parsing import lines, requests, templates
from tests.support.formats import FORMATS, Request
from tests.support.running import CASES, case, write

NEVER = 10**9
ODD_PATHS = ("/", "/healthz", "/logo.png", "/ação", "/a?status=500&duration=9s", "/a%20b", "/it's", "//x", "/a\\x22b")
ODD_AGENTS = ("", "-", "kube-probe/1.29", "Googlebot/2.1", "status=503 took 5ms", "Zoë", "GET /admin HTTP/1.1", "a\\b")


def attempts(paths, fewest, monkeypatch):
    monkeypatch.setattr(requests, "FEWEST_FOR_A_TEMPLATE", fewest)
    result = api.diagnose(case(logs={"paths": paths}))
    return result.observations.to_dict("records"), result.to_dict()


def assert_read_alike(paths, monkeypatch):
    """Return how many templates were learned."""
    learned = []

    def templates_for(sample):
        learned.extend(found := templates.templates_for(sample))
        return found

    monkeypatch.setattr(requests, "templates_for", templates_for)
    assert repr(attempts(paths, 1, monkeypatch)) == repr(attempts(paths, NEVER, monkeypatch))
    return len(learned)


def varied_requests(rng):
    def now_and_then(odd, usual):
        return rng.choice(odd) if rng.random() < 0.05 else usual

    return [
        Request(
            time=1_793_600_000 + 40 * number + rng.random(),
            status=now_and_then((101, 302, 404, 499, 500, 504), 200),
            path=now_and_then(ODD_PATHS, f"/orders/{rng.randrange(999)}"),
            seconds=now_and_then((0, 1, 31.5), rng.random() / 10),
            size=now_and_then((0, 10**10), rng.randrange(9999)),
            address=now_and_then(("::1", "2001:db8::7", "proxy.example"), f"10.1.0.{rng.randrange(200)}"),
            agent=now_and_then(ODD_AGENTS, "Mozilla/5.0 (X11; Linux)"),
        )
        for number in range(1000)
    ]


@pytest.mark.parametrize("seed", [1, 2])
@pytest.mark.parametrize("form", ["nginx", "apache", "haproxy", "json_lines", "logfmt"])
def test_odd_values_among_usual_ones(tmp_path, monkeypatch, form, seed):
    monkeypatch.setattr(lines, "CHUNK_BYTES", 40_000)
    files = FORMATS[form](varied_requests(random.Random(seed)))
    assert assert_read_alike([write(tmp_path / name, text) for name, text in files.items()], monkeypatch)


@pytest.mark.parametrize("folder", [path.name for path in sorted((CASES / "applications").glob("*/"))])
def test_the_logs_of_real_applications(monkeypatch, folder):
    assert_read_alike([str(path) for path in sorted((CASES / "applications" / folder).iterdir())], monkeypatch)
