"""Measures models: the backtest of `nextclick evaluate`, its reports, and the quality gate for new versions.

May import `inference`, `streams`, and all of `offline_training` but `readers`. Nothing else in
`offline_training` imports it.
"""
