"""The worker's job in other stream stacks, to measure beside it. Each runs as `python -m`."""
