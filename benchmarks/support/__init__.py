"""What the benchmarks share: logs, generated shops, trained models and summary statistics."""
