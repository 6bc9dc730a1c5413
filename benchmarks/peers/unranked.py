"""nextclick's own worker with its ranking loop taken out. Every list is empty, and all else is as usual."""

import sys
from unittest.mock import patch

from nextclick.cli.main import main

with patch("inference.ranking.ranker.run_job", lambda *_: None):
    sys.exit(main(["worker"]))
