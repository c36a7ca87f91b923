import sys

from rltrack.cli import main

sys.exit(main())
