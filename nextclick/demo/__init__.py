"""The demo's data: a generated shop, and background traffic. `cli.commands.demo` runs the demo.

Of `nextclick`'s folders, it may import only `runtime`.
"""
