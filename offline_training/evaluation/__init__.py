"""A time-split backtest of the engine beside baselines."""
