"""Run the whole study, installing what it needs first. Takes the options of `mcalloc study`."""

import sys

from bootstrap import prepare

if __name__ == "__main__":
    prepare()
    from mcalloc.cli import main

    sys.exit(main(["study", *sys.argv[1:]]))
