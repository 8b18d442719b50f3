"""One reader per layout, all returning the same records."""
