#!/usr/bin/env python3
"""Count the weights and the multiply-accumulates of a stream's decoder; the same as the installed `tmnf-complexity`."""

import sys

from tmnf.cli.complexity import main

if __name__ == "__main__":
    sys.exit(main())
