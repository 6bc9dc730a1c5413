import sys

from nextclick.cli.main import main

sys.exit(main())
