"""`accelerate launch scripts/train.py RECIPE ...` takes the arguments of `hf-dsre train`, and runs the same code."""

import sys

from hf_dsre_cli.main import main

if __name__ == "__main__":
    sys.argv.insert(1, "train")
    sys.exit(main())
