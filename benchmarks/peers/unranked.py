"""nextclick's own worker with its ranking loop taken out. Every list is empty, and all else is as usual."""

import sys
from unittest.mock import patch

from nextclick.cli import main

with patch("inference.ranking.run_job", lambda *_: None):
    sys.exit(main(["worker"]))
