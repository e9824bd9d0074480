"""Reports: one HTML page that shows what the checker found. Nothing here is trusted."""
