"""`python -m ivts_gpu` is the `ivts` command."""

import sys

from ivts_gpu.cli import main

sys.exit(main())
