"""Another installation's stores and another team's topics are refused."""

import asyncio
import json

import pytest

from inference.model.store import ModelStore
from nextclick.archive.archiver import Archiver
from nextclick.archive.files import Archive
from nextclick.cli.main import main
from nextclick.runtime.output_topics import check_output_topics
from nextclick.runtime.wiring import open_components
from nextclick.settings import load_settings
from streams.errors import NextclickError
from streams.storage.ownership import Identity
from tests.integration.test_erasure_ledger import settings_of, with_cluster

SUMMARY = {"user_id": "ann", "id": "5d0c", "revision": 1, "replaces": [], "items": []}


def list_from(topic):
    return {"user_id": "ann", "seq": 1, "source": {"topic": topic, "partition": 0}, "items": []}


def version_served(settings):
    async def start():
        async with open_components(settings) as parts:
            return parts.current.recommender.version

    return asyncio.run(start())


def test_a_model_store_serves_one_prefix_under_any_name(trained_site, capsys, monkeypatch):
    site, models = trained_site, str(trained_site.folder / "models")
    monkeypatch.chdir(site.folder)
    version = ModelStore(models).current()  # trained elsewhere, with no prefix
    assert version_served(settings_of(site, prefix="a.", partitions=1)) == version
    assert version_served(settings_of(site, prefix="a.", partitions=1, name=f"{site.name}-2")) == version
    for prefix in ("b.", ""):
        with pytest.raises(NextclickError, match=r"belongs to .* 'a\.'.* its own --models"):
            version_served(settings_of(site, prefix=prefix))
    with pytest.raises(NextclickError, match="belongs to"):  # as when the store was away at the start
        ModelStore(models, Identity("b.", "b.nextclick", ())).load(version)

    for command in ("models prune", "models rollback", f"models promote {version}", "train later.parquet"):
        assert main([*command.split(), "--prefix", "b."]) == 1
        assert "belongs to" in capsys.readouterr().err
    assert main(["train", "--every", "6h"]) == 1
    assert "belongs to" in capsys.readouterr().err
    assert main(["models", "promote", version, "--prefix", "a."]) == main(["models", "promote", version]) == 0


def test_a_command_given_the_name_alone_acts_for_that_installation(tmp_path):
    ownership, kafka = ModelStore(str(tmp_path)).ownership, ("kafka:9092",)
    for prefix in ("", "a.", ""):
        ownership.claim(Identity(prefix, "a.nextclick", (), kafka))
    assert ownership.owner().prefix == "a."


def test_an_archive_takes_one_prefix(site):
    site.create_topic(site.events, 1)
    settings = settings_of(site, prefix="b.")
    Archive(settings.archive, site.name).ownership.claim(Identity("a.", site.name, ()))
    with pytest.raises(NextclickError, match=r"belongs to .* its own --archive"):
        asyncio.run(asyncio.wait_for(Archiver(settings).run(), 60))


@pytest.mark.parametrize(
    ("topic", "foreign", "whose"),
    [
        ("sessions", {"user_id": "ann", "token": "x"}, "another program's"),
        ("dead-letters", b"\xff", "another program's"),
        ("recommendations", list_from("their-clicks"), "an installation that reads their-clicks"),
    ],
)
def test_an_output_topic_with_the_records_of_others_is_refused(site, topic, foreign, whose):
    prefix = f"{site.name}."
    flags = {"kafka": site.kafka, "prefix": prefix, "partitions": "1", "models": str(site.folder / "models")}
    site.create_topic(prefix + topic, 2)
    site.send([foreign], prefix + topic)
    with pytest.raises(NextclickError, match=f"{prefix}{topic} holds .*{whose}.*NEXTCLICK_PREFIX"):
        version_served(load_settings(flags))
    assert site.size(prefix + topic) == 1


def test_output_topics_that_are_empty_or_have_our_records_are_taken(site):
    settings = settings_of(site)
    for topic in (site.lists, site.sessions):
        site.create_topic(topic, 1)
    site.send([None], site.sessions)
    with_cluster(settings, lambda cluster: check_output_topics(settings, cluster))
    site.send([list_from(site.clicks), *[b"junk"] * 30], site.lists)
    site.send([json.dumps(SUMMARY).encode()], site.sessions)
    with_cluster(settings, lambda cluster: check_output_topics(settings, cluster))
