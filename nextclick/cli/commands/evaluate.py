"""`nextclick evaluate`: backtest on logs, and print the scores beside those of baselines."""

import sys
from collections.abc import Sequence
from pathlib import Path

import msgspec

from inference.catalog.index import Catalog
from inference.catalog.products import catalog_of
from nextclick.click_logs import read_events
from nextclick.runtime.catalog_feed import catalog_reader
from nextclick.settings import Settings
from offline_training.evaluation.backtest import MIN_LISTS, BacktestOptions, backtest
from offline_training.evaluation.report import render_report
from offline_training.evaluation.terminal import print_tables
from offline_training.readers.catalog_files import read_catalog
from streams.errors import NextclickError

USUAL_CUTOFF = 20


def _check_report(report: Path) -> None:
    """Refuse an unusable report path now, rather than after minutes of work."""
    if report.suffix.lower() not in (".html", ".htm") or report.is_dir():
        raise NextclickError(f"{report}: the report is a web page; give --report a file that ends in .html")
    if not report.parent.is_dir():
        raise NextclickError(f"{report}: there is no folder {report.parent}; create it first")


def _all_available(path: Path, settings: Settings) -> Catalog:
    """Load a catalogue with every item available: one that is sold out now was for sale when clicked."""
    items = read_catalog(path, catalog_reader(settings))
    return catalog_of(msgspec.structs.replace(item, available=True) for item in items)


def run_evaluate(
    settings: Settings,
    logs: Sequence[str],
    json: bool,
    report: Path | None,
    no_ablation: bool,
    lists: int,
    catalog: Path | None,
) -> None:
    if lists < MIN_LISTS:
        raise NextclickError(f"--lists {lists} is too few to score; give at least {MIN_LISTS}")
    if report:
        _check_report(report)
    cutoff = settings.top_k if "top_k" in settings.model_fields_set else USUAL_CUTOFF
    ranking = settings.model_copy(update={"top_k": cutoff})
    listed = _all_available(catalog, settings) if catalog else None
    options = BacktestOptions(settings, settings, ranking, lists, not no_ablation, listed)
    to_products = (listed or Catalog()).variants.to_products
    evaluation = backtest(
        to_products(read_events(logs, settings)), options, lambda name: print(f"ran {name}", file=sys.stderr)
    )
    if json:
        print(msgspec.json.encode(evaluation).decode())
    else:
        print_tables(evaluation)
    if report:
        report.write_text(render_report(evaluation, ", ".join(Path(log).name for log in logs)), "utf-8")
        print(f"wrote {report}", file=sys.stderr)
