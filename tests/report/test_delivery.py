"""The report arrives: at a real mail server and a webhook, both on loopback."""

import base64
import json
import os

import pytest
from playwright.sync_api import expect

from idlegap.drills.lab.server import free_port
from idlegap.report.runner.export import without_evidence_links
from idlegap.report.workspace.create import init
from tests.support.running import process, write

pytestmark = pytest.mark.server


def report(folder, addresses, *options, variables=None):
    settings = f'name = "Loja <b>São</b>"\ntimezone = "UTC"\nreport.notify = {json.dumps(addresses)}\n'
    write(folder / "case.toml", settings)
    environment = {**os.environ, **(variables or {})}
    return process("report", folder, "--week", "2026-W46", "--out", folder / "out", *options, env=environment)


def test_the_page_arrives_without_links_and_the_address_is_written_nowhere(tmp_path, mailbox, webhook):
    init(tmp_path)
    done = report(tmp_path, [mailbox.url, "${CHAT}"], variables={"CHAT": webhook.url})
    assert (done.returncode, done.stderr) == (0, "")
    verdict, saved = done.stdout.splitlines()[0], (tmp_path / "out/report.html").read_text()
    page = without_evidence_links(saved).encode()
    assert 'href="analysis/' in saved and b"href=" not in page and verdict.encode() in page
    (letter,), (message,) = mailbox.letters, webhook.messages
    assert letter["Subject"] == message["title"] == "Loja <b>São</b> 2026-W46: Not enough evidence"
    assert "Loja &lt;b&gt;São&lt;/b&gt;" in letter.get_body(("html",)).get_content()
    assert [part.get_payload(decode=True) for part in letter.iter_attachments()] == [page]
    assert [base64.b64decode(part["base64"]) for part in message["attachments"]] == [page]
    assert not [path for path in tmp_path.rglob("*.*") if path.is_file() and b"hush-token" in path.read_bytes()]


THREE_ANSWERS = (
    "What did customers see?",
    "Customers see errors in search for 11 of 399 products. We found 5 products with no price",
    "Is it fixed?",
    "The bug that erased prices is fixed, but its damage remains.",
    "Who must do what?",
    "Catalogue operations: Run the prepared repair",
    "Search engineering: Find and remove the other causes",
)


def test_the_mail_its_plain_twin_and_a_chat_each_give_the_three_answers(tmp_path, mailbox, webhook, browser):
    init(tmp_path, example=True)
    settings = (tmp_path / "case.toml").read_text()
    write(tmp_path / "case.toml", settings.replace("[report]", f"[report]\nnotify = {[mailbox.url, webhook.url]}"))
    assert process("report", tmp_path).returncode == 0
    (letter,), (message,) = mailbox.letters, webhook.messages
    phone = browser.new_context(offline=True, viewport={"width": 390, "height": 720}).new_page()
    phone.set_content(letter.get_body(("html",)).get_content())
    for text in (phone.inner_text("body"), letter.get_body(("plain",)).get_content(), message["message"]):
        places = [text.index(words) for words in THREE_ANSWERS]
        assert places == sorted(places) and "<" not in text
    assert phone.locator("a, img, style, script").count() == 0
    expect(phone.locator("li").last).to_be_in_viewport(ratio=1)
    assert phone.evaluate("document.documentElement.scrollWidth") == 390


@pytest.mark.parametrize("damage", ["notebook", "setting"])
def test_a_run_that_fails_says_so_and_names_no_file(tmp_path, webhook, damage):
    init(tmp_path)
    settings = f'name = "Loja"\nlanguage = "pt"\nreport.notify = ["{webhook.url}"]\n'
    if damage == "notebook":
        (tmp_path / "notebooks/weekly-report.ipynb").unlink()
    write(tmp_path / "case.toml", settings + ('timezone = "Nowhere/Land"' if damage == "setting" else ""))
    assert process("report", tmp_path).returncode == 2
    (message,) = webhook.messages
    assert message["message"] == "Não foi possível fazer este relatório. Ele nada diz sobre o período."
    assert message["title"].startswith("Loja: ")
    assert not message["attachments"]


def test_an_address_that_is_down_stops_neither_the_page_nor_the_others(tmp_path, webhook):
    init(tmp_path)
    done = report(tmp_path, [f"json://127.0.0.1:{free_port()}/hush-token", "${NOT_SET}", "nonsense", webhook.url])
    assert (done.returncode, len(webhook.messages), (tmp_path / "out/analysis/results.json").exists()) == (2, 1, True)
    assert all(f"address {number} " in done.stderr for number in (1, 2, 3)) and "hush" not in done.stderr


def test_no_notify_sends_nothing(tmp_path, webhook):
    init(tmp_path)
    assert (report(tmp_path, [webhook.url], "--no-notify").returncode, webhook.messages) == (0, [])
