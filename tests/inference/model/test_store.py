import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load

from inference import recommender as engine
from inference.model.parameters import new_version, tensors_of
from inference.model.store import FORMAT, MANIFEST, POINTER, TENSORS, BadVersionError, ModelStore
from inference.ranking.ranker import SharedState
from inference.recommender import CurrentRecommender
from inference.settings import RankingSettings
from streams.errors import NextclickError
from streams.storage.files import Storage
from tests.support.generated import shop_log, trained

A, B, C, D = (f"2027010{day}T100000-3fa9" for day in range(1, 5))

DAMAGE = {
    "flipped bit": (TENSORS, lambda data: data[:-1] + bytes([data[-1] ^ 1]), "damaged"),
    "truncated arrays": (TENSORS, lambda data: data[:-100], "damaged"),
    "truncated header": (TENSORS, lambda data: data[:100], "damaged"),
    "empty arrays": (TENSORS, lambda data: b"", "damaged"),
    "missing arrays": (TENSORS, None, f"{TENSORS} is missing"),
    "truncated manifest": (MANIFEST, lambda data: data[:100], "damaged"),
    "foreign manifest": (MANIFEST, lambda data: b"[]", "damaged"),
    "missing manifest": (MANIFEST, None, f"{MANIFEST} is missing"),
    "newer format": (MANIFEST, lambda data: json.dumps({"format": FORMAT + 1}).encode(), "upgrade"),
}


@pytest.fixture(scope="module")
def model():
    return replace(trained(shop_log(visitors=20)), version=A)


@pytest.fixture
def store(location, model):
    publish(store := ModelStore(location), model, A)
    return store


def publish(store, model, *versions):
    for version in versions:
        store.add(replace(model, version=version))
        store.make_current(version)


def with_bias(model, bias, version):
    intent = model.parameters.intent._replace(biases=np.full_like(model.parameters.intent.biases, bias))
    return replace(model, version=version, parameters=model.parameters._replace(intent=intent))


def spoil(location, version, how):
    name, change, _ = DAMAGE[how]
    files, name = Storage(location, "models"), f"{version}/{name}"
    files.write(name, change(files.read(name))) if change else files.delete(name)


def following(store):
    current = CurrentRecommender(store, RankingSettings(), SharedState())
    current.refresh()
    return current


def test_a_version_loads_unchanged_and_as_safetensors_reads_it(store, location, model):
    loaded = store.load(store.current())
    assert (loaded.version, loaded.provenance) == (model.version, model.provenance)
    np.testing.assert_equal(tensors_of(loaded), tensors_of(model))
    np.testing.assert_equal(load(Storage(location, "models").read(f"{A}/{TENSORS}")), tensors_of(model))
    assert re.fullmatch(r"\d{8}T\d{6}-[0-9a-f]{4}", new_version())


def test_a_version_is_never_overwritten(store, model):
    with pytest.raises(NextclickError, match="exists already"):
        store.add(with_bias(model, 1, A))
    np.testing.assert_equal(tensors_of(store.load(A)), tensors_of(model))


def test_an_empty_store_has_nothing(location):
    store = ModelStore(location)
    assert (store.current(), store.last_good(), store.names(), store.prune(1)) == (None, None, [], [])


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_non_finite_value_is_not_published(store, model, value):
    with pytest.raises(NextclickError, match=r"intent\.biases .* not finite"):
        store.add(with_bias(model, value, B))
    assert store.names() == [A]


def test_a_failed_write_leaves_the_store_as_it_was(model, tmp_path, monkeypatch):
    def fill_the_disk(path, _):
        path.touch()
        raise OSError(28, "full")

    publish(store := ModelStore(str(tmp_path)), model, A)
    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(NextclickError, match="No space left"):
        publish(store, model, B)
    assert store.current() == A
    assert {path.name for path in tmp_path.rglob("*") if path.is_file()} == {POINTER, MANIFEST, TENSORS}


@pytest.mark.parametrize("how", DAMAGE)
def test_a_bad_version_leaves_the_last_good_one_serving_also_after_a_restart(store, location, model, how):
    running = following(store)
    publish(store, model, B)
    spoil(location, B, how)
    running.refresh()
    for current in (running, following(store)):
        assert (current.recommender.version, current.failures) == (A, 1)
        assert DAMAGE[how][2] in current.trouble

    publish(store, model, C)
    running.refresh()
    assert (running.recommender.version, running.trouble) == (C, None)


def test_a_version_that_was_copied_in_late_is_taken_up(store, model, monkeypatch):
    monkeypatch.setattr(engine, "_RETRY_S", 0)
    store.make_current(B)
    current = following(store)
    assert "no model version" in current.trouble
    store.add(replace(model, version=B))
    current.refresh()
    assert (current.recommender.version, current.trouble) == (B, None)


def test_a_lost_pointer_is_trouble_but_the_model_serves_on(store, location):
    current = following(store)
    Storage(location, "models").delete(POINTER)
    current.refresh()
    assert current.recommender.version == A
    assert "lost" in current.trouble


def test_rollback_retraces_releases_past_refused_and_damaged_versions(store, location, model):
    publish(store, model, B, C)
    store.add(replace(model, version="20270103T120000-0000"))  # never current
    publish(store, model, D)
    spoil(location, B, "flipped bit")
    assert [store.roll_back(), store.roll_back(), store.current()] == [C, A, A]
    with pytest.raises(NextclickError, match="no usable version was current before"):
        store.roll_back()


def test_pruning_spares_the_newest_the_current_and_the_way_back(store, model):
    publish(store, model, B)
    for version in (C, D):
        store.add(replace(model, version=version))
    assert store.prune(1) == [C]
    assert (store.names(), store.roll_back()) == ([D, B, A], A)


def test_pruning_clears_what_a_killed_trainer_left_but_not_what_one_is_writing(model, tmp_path):
    publish(store := ModelStore(str(tmp_path)), model, A)
    for name in (f"{B}/{TENSORS}", f"{C}/{TENSORS}", "erasures/0a"):
        Storage(str(tmp_path), "models").write(name, b"half")
    for name in (f"{B}/{TENSORS}", "erasures/0a"):
        os.utime(tmp_path / name, (0, 0))
    assert store.prune(1) == [B]
    assert {path.name for path in tmp_path.iterdir()} == {POINTER, A, C, "erasures"}


def test_trainers_at_once_never_show_a_reader_a_bad_version(store, location, model):
    def release(trainer):
        publish(ModelStore(location), model, *(f"20270201T1000{turn:02}-000{trainer}" for turn in range(8)))

    with ThreadPoolExecutor(2) as pool:
        trainers, seen = [pool.submit(release, trainer) for trainer in range(2)], set()
        while not all(trainer.done() for trainer in trainers):
            seen.add(store.load(store.current()).version)
    assert [trainer.result() for trainer in trainers] == [None, None]
    assert seen <= {store.load(version).version for version in store.names()}
    assert len(store.names()) == 17


@pytest.mark.parametrize("version", ["20200101T000000-0000", "latest", "", f"../store/{A}"])
def test_an_unknown_version_is_refused(store, version):
    with pytest.raises(BadVersionError, match="no model version"):
        store.load(version)


def test_a_file_is_no_store(tmp_path, model):
    (tmp_path / "file").touch()
    with pytest.raises(NextclickError, match=r"cannot .*check --models"):
        ModelStore(str(tmp_path / "file")).add(model)


@pytest.mark.parametrize("url", ["ftp://host/models", "s3://key:hunter2@bucket/models", "s3://"])
def test_other_urls_are_refused_unquoted(url):
    with pytest.raises(NextclickError, match="write a folder or s3://BUCKET") as refusal:
        ModelStore(url)
    assert "hunter2" not in str(refusal.value)


def test_a_wrong_key_is_not_taken_for_an_empty_or_damaged_store(bucket, model, monkeypatch):
    publish(ModelStore(bucket), model, A)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hunter2")
    with pytest.raises(NextclickError, match=r"cannot read CURRENT .*ACCESS_DENIED") as refusal:
        ModelStore(bucket).last_good()
    assert "hunter2" not in str(refusal.value)


def test_files_have_the_usual_permissions_and_no_visitor_id(model, tmp_path):
    publish(ModelStore(tmp_path.as_uri()), model, A)
    (tmp_path / "usual").touch()
    for path in (tmp_path / A).iterdir():
        assert path.stat().st_mode == (tmp_path / "usual").stat().st_mode
        assert b"visitor-1" not in path.read_bytes()
