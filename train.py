"""The same as `ordcon train`."""

import sys

from ordcon_jax.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
