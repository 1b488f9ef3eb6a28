import sys

from deerflow_core._cli import main

sys.exit(main())
