"""One module per rule: artifacts and settings in, an artifact out."""
