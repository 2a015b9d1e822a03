"""``python -m bidsconn``."""

import sys

from bidsconn.cli import main

sys.exit(main())
