"""Run one benchmark. Logs come from the folder in BENCHMARK_DATA."""

import argparse
import json
import sys
from importlib import import_module

from streams.errors import NextclickError

BENCHMARKS = {
    "speed": ("pipeline", "latency", "http", "scale", "growth", "commands"),
    "models": ("training", "lfm", "live"),
    "reliability": ("faults", "upgrade", "bounds"),
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    names = parser.add_subparsers(dest="name", required=True)
    modules = {
        name: import_module(f"benchmarks.{folder}.{name}")
        for folder, own in BENCHMARKS.items()
        for name in own
    }
    for name, module in modules.items():
        own = names.add_parser(
            name, help=(module.__doc__ or "").partition("\n")[0], description=module.__doc__
        )
        own.add_argument("--json", action="store_true", help="end with the figures as one JSON object")
        module.add_arguments(own)
    options = vars(parser.parse_args())
    module, as_json = modules[options.pop("name")], options.pop("json")
    try:
        figures = module.run(**options)
    except NextclickError as error:
        sys.exit(f"benchmarks: {error}")
    print(
        json.dumps(figures) if as_json else "\n".join(f"{name:32}{value}" for name, value in figures.items())
    )
    if faults := [name for name in getattr(module, "MUST_BE_ZERO", ()) if figures[name]]:
        sys.exit(f"benchmarks: these counts should be 0: {', '.join(faults)}")


main()
