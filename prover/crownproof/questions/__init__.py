"""Questions that need no property in VNN-LIB: output bounds, robustness, and the robust radius."""
