import sys

from fastmanifold.cli.main import main

sys.exit(main())
