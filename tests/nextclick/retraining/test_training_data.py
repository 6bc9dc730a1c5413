"""Training finds the erasures through the address in the model store's owner file."""

import pytest

from inference.model.store import ModelStore
from nextclick.retraining.training_data import read_erasures
from nextclick.settings import load_settings
from nextclick.stack.server import LOOPBACK, free_ports
from streams.errors import NextclickError
from streams.storage.ownership import Identity
from tests.integration.test_erasure_ledger import erase, erased, settings_of


def store_of(owner, folder):
    settings = load_settings({"models": str(folder / "models"), "archive": str(folder / "archive")})
    ModelStore(settings.models).ownership.claim(owner)
    return settings


def test_the_workers_address_and_name_are_used(site):
    erase(settings_of(site, models=site.folder / "elsewhere"), "ann")
    settings = store_of(Identity.of(settings_of(site)), site.folder)
    assert erased(read_erasures(settings, from_archive=False), "ann") == {"ann"}


def test_an_unreachable_address_is_an_error_unless_kafka_is_skipped(tmp_path, caplog):
    address = f"{LOOPBACK}:{free_ports(1)[0]}"
    settings = store_of(Identity("", "shop", ("clicks",), (address,)), tmp_path)
    with pytest.raises(NextclickError, match=f"{address}.*NEXTCLICK_KAFKA.*--skip-kafka"):
        read_erasures(settings, from_archive=False)
    assert not read_erasures(settings, from_archive=False, skip_kafka=True)
    assert "only the 0 erasures" in caplog.text
