"""Generated rooms that tell recipes apart. Recorded scores depend on every number in this package, so none changes."""
