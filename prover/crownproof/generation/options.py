"""What can be generated. The command line reads this, so it loads no library."""

from typing import NamedTuple


class Size(NamedTuple):
    inputs: int
    width: int  # of a hidden layer


KINDS = ("hidden", "thin", "cancellation", "attributes", "queries")
SIZES = {"small": Size(4, 6), "medium": Size(6, 12), "large": Size(8, 24)}
COUNT = 100
TIMEOUT = 60.0
BUDGET = 600.0
