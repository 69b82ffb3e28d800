"""`python -m freetree` is the `freetree` command."""

import sys

from freetree._cli import main

if __name__ == "__main__":
    sys.exit(main())
