"""What the commands and the functions assume. It loads no library."""

from typing import Literal

Method = Literal["ibp", "crown", "alpha-crown", "bab"]
TIMEOUT = 60.0  # seconds, for a question whose search may never end
TOLERANCE = "0.0001"  # of `bab`
RADIUS_SHARE = "0.001"  # the tolerance of `radius`, as a share of the upper end
