"""Sends a drill's requests: first to warm the service up, and then, after the wait, to test it."""

import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from http import HTTPStatus

from idlegap.core.errors import IdlegapError
from idlegap.drills.service.callers import Answer, Get
from idlegap.drills.service.content import TIMES, TIMES_AND_DATES, UsualJson, UsualText, usual_content
from idlegap.drills.service.plan import ServicePlan

WARM_UP_BURSTS = 3  # in a row, with only good answers; each burst is likely to reach other workers
SINGLE_REQUESTS = 5  # one at a time after the wait, as the first visitor of the day sends them
MOST_BURSTS = 8  # after the wait; by then a pool or a worker that is still unused will stay so
RETRY_SECONDS = 0.5
PAUSE_SECONDS = 0.05  # after each round, so that what the relay sees a little late still counts for that round
TIMES_SLOWER, NOTICEABLE_SECONDS = 10, 1  # an answer is slow if it exceeds the usual time by both
# A service that is starting gives no answer or a server error. With these it may be starting too.
_WORTH_WAITING = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)
Rounds = list[list[Answer]]  # each is one request, or several that were sent at once


class Traffic:
    """The sender of one drill's requests. It learns from the first warm-up what a good answer looks like."""

    def __init__(self, plan: ServicePlan) -> None:
        self.plan = plan
        self.good_answers: list[Answer] = []
        self.usual_content: UsualJson | UsualText | None = None
        self.last_bad_answer: Answer | None = None

    @property
    def compares_content(self) -> bool:
        """A command's output is usually a log, which may well say that it has reconnected."""
        return isinstance(self.plan.call, Get) and not self.plan.expected_text

    def learn(self, answers: Sequence[Answer]) -> None:
        """Take these answers for good ones."""
        self.good_answers += answers
        if self.compares_content:
            clock = TIMES_AND_DATES if self.plan.clock_zone else TIMES  # a jump's trial checks the dates itself
            self.usual_content = usual_content([answer.text for answer in self.good_answers], clock)

    def _is_slow(self, answer: Answer) -> bool:
        usual = statistics.median(one.seconds for one in self.good_answers)
        return answer.seconds >= TIMES_SLOWER * usual and answer.seconds > usual + NOTICEABLE_SECONDS

    def _judged(self, answer: Answer, is_timed: bool) -> Answer:
        if answer.symptom:
            return answer
        if self.plan.expected_text not in answer.text:
            return replace(answer, symptom="missing_text")
        if self.usual_content and (change := self.usual_content.change_in(answer.text)):
            return replace(answer, symptom="other_content", change=change)
        return replace(answer, symptom="slow") if is_timed and self._is_slow(answer) else answer

    def call(self, is_timed: bool = True) -> Answer:
        """Use the service once, and judge its answer."""
        answer = self._judged(self.plan.call(), is_timed)
        if answer.symptom:
            self.last_bad_answer = answer
        return answer

    def _burst(self, is_timed: bool = True) -> list[Answer]:
        with ThreadPoolExecutor(self.plan.parallel) as threads:
            return list(threads.map(self.call, [is_timed] * self.plan.parallel))

    def warm_up(self, wait_seconds: float, has_crashed: Callable[[], bool]) -> list[Answer]:
        """Send requests until many in a row get good answers, and return those. If time runs out, there are none."""
        deadline = time.monotonic() + wait_seconds
        while time.monotonic() < deadline and not has_crashed():
            answers = [self.call(is_timed=False)]
            if not self.good_answers:
                _refuse_a_wrong_request(answers[0])
            for _ in range(WARM_UP_BURSTS):
                answers += [] if first_bad([answers]) else self._burst(is_timed=False)
            if not first_bad([answers]):
                return answers
            time.sleep(RETRY_SECONDS)
        return []

    def after_the_wait(self, needs_more: Callable[[int], bool] = lambda bursts: bursts < WARM_UP_BURSTS) -> Rounds:
        """Send single requests, and then bursts for as long as `needs_more(bursts so far)`.

        It stops at a bad answer. If that had wrong content, a few more requests show whether it stays wrong.
        """
        rounds: Rounds = []
        for number in range(SINGLE_REQUESTS + MOST_BURSTS):
            if number >= SINGLE_REQUESTS and not needs_more(number - SINGLE_REQUESTS):
                break
            rounds.append([self.call()] if number < SINGLE_REQUESTS else self._burst())
            time.sleep(PAUSE_SECONDS)
            if bad := first_bad(rounds):
                more = SINGLE_REQUESTS if has_wrong_content(bad) else 0
                return rounds + [[self.call()] for _ in range(more)]
        return rounds


def first_bad(rounds: Rounds) -> Answer | None:
    return next((answer for answers in rounds for answer in answers if answer.symptom), None)


def has_wrong_content(answer: Answer) -> bool:
    return answer.symptom in ("other_content", "missing_text")


def _refuse_a_wrong_request(answer: Answer) -> None:
    """Raise an error if the service turns the request itself down, since waiting would not help."""
    code = answer.code or 0
    if answer.symptom == "status" and code < HTTPStatus.INTERNAL_SERVER_ERROR and code not in _WORTH_WAITING:
        raise IdlegapError(
            f"The service answered with status {code}. A drill needs a URL that answers with a success, and it follows "
            "no redirect. If the page needs a login, give that with --header."
        )
