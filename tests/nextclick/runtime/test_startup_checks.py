"""What a worker or an API server refuses at the start, and what it takes over."""

import pytest

from inference.model.store import ModelStore
from streams.errors import NextclickError
from streams.storage.ownership import Identity
from tests.integration.test_erasure_ledger import settings_of
from tests.integration.test_ownership import version_served


@pytest.mark.parametrize("foreign", ["topic", "store"])
def test_a_refused_start_creates_no_topic(site, foreign):
    settings = settings_of(site, prefix="b.")
    site.create_topic(site.sessions, 1)
    if foreign == "topic":
        site.send([b"their session"], site.sessions)
    else:
        ModelStore(settings.models).ownership.claim(Identity("a.", "a.nextclick", ()))
    with pytest.raises(NextclickError, match=r"another program's|belongs to"):
        version_served(settings)
    assert [topic for topic in site.admin.list_topics().topics if site.name in topic] == [site.sessions]
