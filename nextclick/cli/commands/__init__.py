"""One module for each command, with its `run_...` entry point and its printing.

They may import any part of `nextclick`. Code that another folder needs belongs in a lower folder.
"""
