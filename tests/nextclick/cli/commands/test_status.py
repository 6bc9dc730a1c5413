"""`status` on an installation that is not well."""

import json
from dataclasses import replace

import pytest

from inference.model.store import TENSORS, ModelStore
from nextclick.cli.commands.status import run_status
from nextclick.cli.commands.status_text import as_text
from nextclick.settings import load_settings
from streams.errors import NextclickError


def failing_status(site, capsys, cause):
    with pytest.raises(NextclickError, match=cause):
        run_status(load_settings({name: str(value) for name, value in site.settings.items()}), json=True)
    return json.loads(capsys.readouterr().out)


def test_it_fails_with_no_worker(site, capsys):
    status = failing_status(site, capsys, "no worker of .* is running")
    assert (list(status["faults"]), status["kafka"]["workers"]) == (["workers"], [])


def test_it_names_the_version_that_is_served_in_place_of_a_damaged_one(trained_site, capsys):
    folder, damaged = trained_site.settings["models"], "20270102T100000-3fa9"
    store = ModelStore(str(folder))
    good = store.current()
    store.add(replace(store.load(good), version=damaged))
    store.make_current(damaged)
    (folder / damaged / TENSORS).write_bytes(b"")

    status = failing_status(trained_site, capsys, f"{damaged} is damaged")
    assert (status["model"]["version"], status["model"]["current"]) == (good, damaged)
    assert good in as_text(status)
    assert damaged not in as_text(status)

    (folder / good / TENSORS).write_bytes(b"")
    assert failing_status(trained_site, capsys, f"{damaged} is damaged")["model"]["version"] is None
