import sys

from freetree.demo import main

if __name__ == "__main__":
    sys.exit(main())
