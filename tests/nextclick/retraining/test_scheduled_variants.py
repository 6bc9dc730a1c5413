from types import SimpleNamespace

import pyarrow as pa
import pytest

from nextclick.cli.main import main
from nextclick.retraining import scheduler
from streams.events import make_batch


def test_scheduled_training_counts_archived_variants_for_their_product(tmp_path, monkeypatch):
    (items := tmp_path / "items.csv").write_text("item_id,group_id\nS,hat\n")
    archived, learnt = pa.Table.from_batches([make_batch(2, item_id=["S", "rug"])]), []

    def release(events, *_, **__):
        learnt.extend(events["item_id"].to_pylist())
        raise SystemExit

    def in_this_process(target, args):
        return SimpleNamespace(start=lambda: target(*args))

    context = SimpleNamespace(Process=in_this_process)
    monkeypatch.setattr(scheduler, "multiprocessing", SimpleNamespace(get_context=lambda _: context))
    monkeypatch.setattr(scheduler, "os", SimpleNamespace(nice=lambda _: 0))
    monkeypatch.setattr(scheduler, "signal", SimpleNamespace(signal=lambda *_: None, SIGINT=0, SIG_IGN=0))
    monkeypatch.setattr(scheduler, "start_logging", lambda _: None)
    monkeypatch.setattr(scheduler, "training_events", lambda *_: (archived, 0))
    monkeypatch.setattr(scheduler, "release", release)
    monkeypatch.setattr("nextclick.cli.commands.train.run_service", lambda _, own: own._train().send(None))
    folders = ["--models", str(tmp_path / "models"), "--archive", str(tmp_path / "archive")]
    with pytest.raises(SystemExit):
        main(["train", "--every", "1h", "--catalog", str(items), *folders])
    assert learnt == ["hat", "rug"]
