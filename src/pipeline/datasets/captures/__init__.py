"""A user's recorded frames. Each layout has a reader, and `layouts` is the table of them."""
