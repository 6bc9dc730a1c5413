import numpy as np
import pyarrow as pa
import pytest

from inference.model.parameters import tensors_of
from offline_training.data.dataset import dataset_of
from offline_training.settings import TrainingSettings
from offline_training.train import train
from streams.errors import NextclickError
from streams.settings import BehaviourSettings
from tests.support.generated import item_names, log_of, shop_log, trained


def bits(model):
    return {name: array.tobytes() for name, array in tensors_of(model).items()}


@pytest.mark.parametrize("factors", [16, 64])
def test_a_seed_fixes_every_bit_on_any_number_of_threads(factors):
    log = shop_log(visitors=2500)
    sizes = {"mf_epochs": 2, "hmm_states": factors // 2, "intent_factors": factors, "taste_factors": factors}
    one, two, five = (bits(trained(log, training_threads=threads, **sizes)) for threads in (1, 2, 5))
    assert one == two == five
    assert one != bits(trained(log, seed=1, **sizes))


def test_the_logs_chunks_do_not_matter():
    log = shop_log(visitors=100)
    assert bits(trained(pa.Table.from_batches(log.to_batches(77)))) == bits(trained(log))


@pytest.mark.parametrize(
    "log",
    [
        pytest.param(log_of("a", "x"), id="one event"),
        pytest.param(log_of("abc", "xyz"), id="one event a visitor"),
        pytest.param(log_of("aaaaaa", "xyzxyz"), id="one visitor"),
        pytest.param(log_of("aabb", "xxxx"), id="one item"),
        pytest.param(log_of("aabb", ["", "x", "", ""]), id="searches"),
        pytest.param(log_of("abab", "xyzx", minutes=[0] * 4), id="no times"),
    ],
)
def test_a_tiny_log_trains_with_the_defaults(log):
    model = train(log, TrainingSettings(), BehaviourSettings(), progress=False)
    assert set(item_names(model)) == set(log["item_id"].to_pylist()) - {""}
    assert all(np.isfinite(array).all() for array in tensors_of(model).values())
    assert model.parameters.hmm.emissions.sum(axis=0) == pytest.approx(1)


@pytest.mark.parametrize(
    "log",
    [log_of([], []), log_of("a", [""]), log_of("aa", "xy", types=["dislike"] * 2)],
    ids=["empty", "searches alone", "dislikes alone"],
)
def test_a_log_without_items_is_refused(log):
    with pytest.raises(NextclickError, match="no interest in an item"):
        trained(log)


def test_a_log_whose_events_all_weigh_nothing_trains():
    model = trained(log_of("aa", "xy"), event_weights="view=0")
    assert all(np.isfinite(array).all() for array in tensors_of(model).values())


def test_the_vocabulary_keeps_the_most_frequent_items():
    assert item_names(trained(log_of("aaabbbb", "xyzzyzw"), max_items=2)) == ["z", "y"]


def test_sessions_and_windows_are_cut_as_the_stream_cuts_them():
    # minute  0 .. 14 15 ........ 45 ........ 76
    # ann     a    b  c           d           e
    # bob          a
    log = log_of(["ann", "ann", "bob", "ann", "ann", "ann"], "abacde", minutes=[0, 14, 14, 15, 45, 76])
    dataset = dataset_of(log, 10, BehaviourSettings())
    assert dataset.rows.tolist() == [0, 1, 3, 4, 5, 2]
    assert dataset.opens_session.tolist() == [True, False, False, False, True, True]
    assert dataset.window_events.tolist() == [1, 2, 2, 1, 1, 1]


def test_the_model_records_its_data_and_settings():
    provenance = trained(log_of("aab", "xyz", minutes=[1, 2, 3]), seed=7).provenance
    assert (provenance.events, provenance.first_ms, provenance.last_ms) == (3, 60_000, 180_000)
    assert provenance.settings["seed"] == 7


def test_progress_goes_to_stderr(capsys):
    train(log_of("aab", "xyz"), TrainingSettings(), BehaviourSettings(), progress=True)
    out, err = capsys.readouterr()
    assert out == ""
    assert "Baum-Welch" in err
