"""Run as `python tools/independent_decoder BITSTREAM OUTPUT [--prior FILE]`."""

import sys
from pathlib import Path

if __name__ == "__main__":
    # Python puts this folder on the path, but its modules import each other as a package. The parent goes last so
    # that its other files cannot hide the standard library.
    sys.path.append(str(Path(__file__).resolve().parent.parent))
    from independent_decoder.command import main

    sys.exit(main())
