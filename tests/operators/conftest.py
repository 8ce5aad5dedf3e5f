import pytest

from tests.support.mail import Mailbox


@pytest.fixture(scope="module")
def mailbox():
    mailbox = Mailbox()
    mailbox.controller.start()
    yield mailbox
    mailbox.controller.stop()
