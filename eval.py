"""The same as `ordcon eval`."""

import sys

from ordcon_jax.cli import main

if __name__ == "__main__":
    sys.exit(main(["eval", *sys.argv[1:]]))
