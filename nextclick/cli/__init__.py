"""The command line: `table` lists the commands, `main` parses and dispatches, and `commands` runs them.

It may import any part of `nextclick`, and only `__main__` imports it. To keep `--help` quick, `main` and
`table` import only settings groups at start-up.
"""
