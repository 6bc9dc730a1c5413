"""Speed, fault and soak runs: `python -m benchmarks NAME`."""
