"""On a GPU: runs `warpfuse run` on files that PyTorch wrote, and compares with the oracle run on the same GPU.

Usage: check_full_size.py PACKAGE...
"""

import importlib
import sys

if __name__ == "__main__":
    for package in sys.argv[1:]:
        importlib.import_module(f"full_size.{package.replace('-', '_')}").check()
