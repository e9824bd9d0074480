import gc
import sys

from .cli import main

status = main()
gc.freeze()  # or Python searches all libraries' objects for cycles as it exits
sys.exit(status)
