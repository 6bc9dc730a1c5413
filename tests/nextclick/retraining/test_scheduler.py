import asyncio
from contextlib import suppress
from datetime import timedelta
from types import SimpleNamespace

from nextclick.retraining import scheduler as trainer
from nextclick.settings import load_settings


def test_a_trainer_is_alive_but_not_ready_from_a_failed_run_until_a_good_one(tmp_path, monkeypatch):
    settings = load_settings({"models": str(tmp_path / "models"), "archive": str(tmp_path / "archive")})
    service = trainer.Scheduler(settings, timedelta(milliseconds=1), force=False)
    exit_codes, seen = [0, 1, -9, 0, 1, 3, 0], []

    def process(**_):
        progress = service.progress
        seen.append(("failed" in (progress.unready() or ""), progress.unhealthy()))
        if not exit_codes:
            raise asyncio.CancelledError
        return SimpleNamespace(exitcode=exit_codes.pop(0), start=lambda: None, kill=lambda: None)

    monkeypatch.setattr(trainer.multiprocessing, "get_context", lambda _: SimpleNamespace(Process=process))
    monkeypatch.setattr(service, "_due", lambda: (1000, None))
    monkeypatch.setattr(service, "_pause_s", 0.05)
    with suppress(asyncio.CancelledError):
        asyncio.run(service.run())
    assert seen == [(failed, None) for failed in (False, False, True, True, False, True, False, False)]
