"""Makes statistical records. Each has passed the checker before it is returned."""
