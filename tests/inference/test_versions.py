import json
import re
from dataclasses import replace

import numpy as np
import pytest

from inference import versions
from inference.model import new_version, tensors_of
from inference.versions import FORMAT, MANIFEST, POINTER, TENSORS, ModelStore
from streams.errors import NextclickError
from tests.offline_training.generated import shop_log, trained


@pytest.fixture(scope="module")
def model():
    return trained(shop_log(visitors=20))


@pytest.fixture
def store(tmp_path, model):
    store = ModelStore(str(tmp_path))
    store.publish(model)
    return store


def with_bias(model, bias, version):
    intent = model.parameters.intent._replace(biases=np.full_like(model.parameters.intent.biases, bias))
    return replace(model, version=version, parameters=model.parameters._replace(intent=intent))


def test_a_published_model_loads_unchanged(store, model):
    loaded = store.load(store.current())
    assert re.fullmatch(r"\d{8}T\d{6}-[0-9a-f]{4}", loaded.version)
    assert (loaded.version, loaded.provenance) == (model.version, model.provenance)
    np.testing.assert_equal(tensors_of(loaded), tensors_of(model))


def test_a_new_version_becomes_current_and_the_old_stays(store, model):
    newer = store.publish(with_bias(model, 1, "20270102T100000-3fa9"))
    assert store.current() == newer == "20270102T100000-3fa9"
    assert store.load(model.version).version == model.version
    assert store.publish(model) == store.current() == model.version


def test_a_version_is_never_overwritten(store, model):
    with pytest.raises(NextclickError, match="exists with other contents"):
        store.publish(with_bias(model, 1, model.version))
    np.testing.assert_equal(tensors_of(store.load(model.version)), tensors_of(model))


def test_nothing_is_current_before_the_first_version(tmp_path):
    assert ModelStore(str(tmp_path)).current() is None
    assert ModelStore(str(tmp_path / "absent")).current() is None


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_a_non_finite_value_is_not_published(store, model, tmp_path, value):
    with pytest.raises(NextclickError, match=r"intent\.biases .* not finite"):
        store.publish(with_bias(model, value, new_version()))
    assert {path.name for path in tmp_path.iterdir()} == {POINTER, model.version}


def test_a_failed_write_leaves_the_store_as_it_was(store, model, tmp_path, monkeypatch):
    def fill_the_disk(_, path):
        path.write_bytes(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr(versions, "save_file", fill_the_disk)
    with pytest.raises(NextclickError, match="No space left"):
        store.publish(with_bias(model, 1, new_version()))
    assert store.current() == model.version
    assert {path.name for path in tmp_path.iterdir()} == {POINTER, model.version}


@pytest.mark.parametrize(
    "name, damage",
    [
        pytest.param(TENSORS, lambda data: data[:-1] + bytes([data[-1] ^ 1]), id="flipped bit"),
        pytest.param(TENSORS, lambda data: data[:100], id="truncated arrays"),
        pytest.param(MANIFEST, lambda data: data[:100], id="truncated manifest"),
        pytest.param(MANIFEST, lambda data: b"[]", id="foreign manifest"),
    ],
)
def test_a_damaged_version_is_refused(store, model, tmp_path, name, damage):
    path = tmp_path / model.version / name
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(NextclickError, match="damaged"):
        store.load(model.version)


@pytest.mark.parametrize("name", [TENSORS, MANIFEST])
def test_an_incomplete_version_is_refused(store, model, tmp_path, name):
    (tmp_path / model.version / name).unlink()
    with pytest.raises(NextclickError, match=name):
        store.load(model.version)


def test_a_newer_format_asks_for_an_upgrade(store, model, tmp_path):
    (tmp_path / model.version / MANIFEST).write_text(json.dumps({"format": FORMAT + 1}))
    with pytest.raises(NextclickError, match="upgrade"):
        store.load(model.version)


@pytest.mark.parametrize("version", ["20200101T000000-0000", "latest", ""])
def test_an_unknown_version_is_refused(store, version):
    with pytest.raises(NextclickError, match="no model version"):
        store.load(version)


def test_the_store_must_be_a_folder(tmp_path, model):
    (tmp_path / "file").touch()
    store = ModelStore(str(tmp_path / "file"))
    with pytest.raises(NextclickError, match="cannot write"):
        store.publish(model)
    with pytest.raises(NextclickError, match="cannot read"):
        store.current()
    with pytest.raises(NextclickError, match="must be a folder"):
        ModelStore("s3://bucket/models")


def test_files_have_the_usual_permissions_and_no_visitor_id(store, model, tmp_path):
    (tmp_path / "usual").touch()
    for path in (tmp_path / model.version).iterdir():
        assert path.stat().st_mode == (tmp_path / "usual").stat().st_mode
        assert b"visitor-1" not in path.read_bytes()
