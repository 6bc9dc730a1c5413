"""`nextclick compile`: fill the kernel cache, by running every command on a small generated shop."""

import io
import sys
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory

import msgspec
import numpy as np
import pyarrow as pa

from inference.model.store import ModelStore
from inference.ranking.ranker import SharedState
from inference.recommender import Recommender
from inference.requests import ListRequest
from nextclick.cli.commands.catalog import catalog_from
from nextclick.cli.commands.check import run_check
from nextclick.cli.commands.evaluate import run_evaluate
from nextclick.cli.commands.replay import run_replay
from nextclick.click_logs import read_events
from nextclick.demo import shop
from nextclick.retraining.release import release
from nextclick.runtime.sending import click_messages
from nextclick.settings import Settings
from streams.clicks.decoder import ClickDecoder
from streams.errors import NextclickError
from streams.events import make_batch
from streams.jit.cache import cache_folder
from streams.stages.warm_up import warm_up
from streams.visitors.behaviour import Behaviour
from streams.visitors.profile import describe_visitor

_VISITS = 250  # enough for the ranker to be fitted
_END_MS = 1_798_884_000_000
_TASTES = ({"feedback": "explicit"}, {"taste_solver": "sgd"}, {"taste_solver": "als"})


def _write_shop(log: Path, catalog: Path) -> None:
    clicks = shop.generate_clicks(_VISITS, _END_MS)
    ratings = pa.array(np.arange(len(clicks)) % 5 + 1).cast(clicks["value"].type)
    (batch,) = clicks.set_column(clicks.schema.get_field_index("value"), "value", ratings).to_batches()
    log.write_bytes(b"\n".join(click_messages(batch)))
    catalog.write_bytes(msgspec.json.Encoder().encode_lines(shop.catalog()))


def _train(settings: Settings, log: Path) -> None:
    events = read_events([str(log)], settings)
    start = events.slice(0, len(events) * 3 // 4)  # the rest is for the quality gate
    for taste in _TASTES:
        release(start, settings.model_copy(update=taste), force=True, warm=True)
    release(events, settings, warm=True)


def _answer(settings: Settings, catalog: Path) -> None:
    """Do what a worker and an API server do, without their servers."""
    warm_up(ClickDecoder(settings))
    model = ModelStore(settings.models).last_good()
    recommender = Recommender(model, settings, SharedState(catalog=catalog_from(catalog, settings)))
    recommender.warm_up()
    views = Behaviour(settings).view("visitor", b"")
    recommender.respond(make_batch(1), views, [ListRequest()], degraded=False)
    describe_visitor(views)


def _run_everything(folder: Path) -> None:
    # Not the user's settings: their field mapping would not read this shop, and their models are real.
    settings = Settings.model_construct(models=str(folder / "models"), hmm_rounds=2, mf_epochs=1)
    log, catalog = folder / "clicks.jsonl", folder / "catalog.jsonl"
    _write_shop(log, catalog)
    logs = [str(log)]
    run_check(settings, logs, topic=None)
    _train(settings, log)
    _answer(settings, catalog)
    run_replay(settings, logs, history=logs, catalog=catalog, out=folder / "lists.jsonl")
    run_evaluate(settings, logs, json=True, report=None, no_ablation=True, lists=100, catalog=catalog)


def _check_writable(cache: Path) -> None:
    """Fail early: the cache ignores failed writes, so all the work would be lost without a message."""
    try:
        cache.mkdir(parents=True, exist_ok=True)
        TemporaryDirectory(dir=cache).cleanup()
    except OSError as error:
        raise NextclickError(
            f"{cache}: cannot store kernels ({error.strerror}); point XDG_CACHE_HOME at a writable folder"
        ) from None


def run_compile(_: Settings) -> None:
    _check_writable(cache := cache_folder())
    print(f"compiling into {cache}; the first time takes about a minute", file=sys.stderr)
    with TemporaryDirectory() as folder, redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
        _run_everything(Path(folder))
