"""Correctness through faults and upgrades, and memory over long runs."""
