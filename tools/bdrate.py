#!/usr/bin/env python3
"""Compare codecs from results CSVs; the same as the installed `tmnf-bdrate`."""

import sys

from tmnf.cli.bdrate import main

if __name__ == "__main__":
    sys.exit(main())
