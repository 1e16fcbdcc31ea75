import sys

from mlbench.cli.main import main

sys.exit(main())
