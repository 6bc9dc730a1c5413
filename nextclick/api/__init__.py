"""The HTTP API. Nothing is imported here: `--help` loads the settings in this package."""
