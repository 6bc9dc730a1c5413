import sys

from nextclick.cli import main

sys.exit(main())
