"""Prints an evaluation as tables in a terminal."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from offline_training.evaluation.results import ENGINE, METRIC_TITLES, Estimate, Evaluation


def _short(value: float) -> str:
    return f"{value:.3f}".removeprefix("0")


def _with_margin(estimate: Estimate) -> str:
    return f"{_short(estimate.value)} ±{_short((estimate.high - estimate.low) / 2)}"


def _table(title: str, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Table:
    table = Table(title=title, title_justify="left", box=box.SIMPLE_HEAD, show_edge=False, padding=0)
    for at, heading in enumerate(headings):
        table.add_column(heading, justify="right" if at else "left", overflow="fold")
    for row in rows:
        table.add_row(*row, style="bold" if row[0] == ENGINE else None)
    return table


def _overall(evaluation: Evaluation) -> Table:
    rows = []
    for method in evaluation.ranked():
        hr, mrr, *others, popularity = (method.metrics["all"][name] for name in METRIC_TITLES)
        cells = [_short(value) for value in (*(other.value for other in others), method.coverage)]
        rows.append([method.name, _with_margin(hr), _with_margin(mrr), *cells, f"{popularity.value:.2f}"])
    title = f"All lists (± is half the {evaluation.protocol.confidence:.0%} interval)"
    return _table(title, ["method", "HR", "MRR", "NDCG", "prec.", "recall", "cover.", "pop."], rows)


def _by_segment(evaluation: Evaluation) -> Table:
    segments = evaluation.segments()
    headings = [
        f"{title.split()[0].lower()}\n{evaluation.protocol.lists[name]:,}" for name, title in segments.items()
    ]
    rows = (
        [
            method.name,
            *(" / ".join(_short(method.metrics[s][m].value) for m in ("hr", "mrr")) for s in segments),
        ]
        for method in evaluation.ranked()
    )
    return _table("HR / MRR by next item and by visitor", ["method", *headings], rows)


def _ablation(evaluation: Evaluation) -> Table:
    def change(gap: Estimate) -> str:
        return f"{gap.value:+z.3f} ({gap.low:+z.3f} to {gap.high:+z.3f})"

    rows = (
        [method.name, change(method.versus_nextclick["hr"]), change(method.versus_nextclick["mrr"])]
        for method in evaluation.ablations
    )
    return _table("Refitted without one source", ["without", "change in HR", "change in MRR"], rows)


def print_tables(evaluation: Evaluation) -> None:
    console = Console(markup=False, highlight=False)
    tables = [_overall(evaluation), _by_segment(evaluation)]
    for part in (evaluation.scope(), *tables, *([_ablation(evaluation)] if evaluation.ablations else [])):
        console.print(part)
        console.print()
    console.print(evaluation.conclusion())
