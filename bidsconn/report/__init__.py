"""HTML pages that are self-contained and readable offline."""
