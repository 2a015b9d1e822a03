"""``bidsconn import``: per-subject files as labs keep them, to a dataset for the two levels."""
