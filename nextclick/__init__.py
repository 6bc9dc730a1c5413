"""What people touch: settings, the command line, worker wiring and the local stack."""
