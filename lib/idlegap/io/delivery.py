"""Sends a message to Apprise addresses: mail, chats and webhooks."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from idlegap.core.errors import IdlegapError, collect_errors
from idlegap.core.secrets import remember
from idlegap.io.variables import expand_variables


@dataclass(frozen=True)
class Message:
    """What an address is sent. A mail gets `html`, if there is any, and a chat gets `text`."""

    subject: str
    text: str
    html: str = ""


def _send(address: str, message: Message, page: Path | None) -> None:
    import apprise  # loads a hundred services

    logging.getLogger("apprise").disabled = True  # its messages quote the address
    url = expand_variables(address)
    remember(url)
    services = apprise.Apprise()
    if not services.add(url):
        raise IdlegapError("It is not a URL that Apprise knows.")
    attached = str(page) if page and all(service.attachment_support for service in services) else None
    # Some chats prefer HTML too, but they know few of its tags. Unlike mail, they limit a message's length.
    is_mail = all(
        one.resolve_format() == "html" and one.body_maxlen >= apprise.NotifyBase.body_maxlen for one in services
    )
    body, body_format = (message.html, "html") if is_mail and message.html else (message.text, "text")
    if not services.notify(body, " ".join(message.subject.split()), body_format=body_format, attach=attached):
        raise IdlegapError("The service did not take the message.")


def deliver(addresses: Sequence[str], section: str, message: Message, page: Path | None = None) -> list[str]:
    """Send the message to every address, and return a sentence for each one that failed.

    An address may itself be a secret, so it is identified by its position under `notify` in that section of the case.
    """
    problems = []
    for number, address in enumerate(addresses, 1):
        errors: list[str] = []
        with collect_errors(errors):
            _send(address, message, page)
        problems += [f"Nothing was sent to address {number} of [{section}] notify. {problem}" for problem in errors]
    return problems
