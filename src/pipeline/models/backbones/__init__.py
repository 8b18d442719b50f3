"""From samples to a feature for each token. Each module defines a `Network`, and is imported by its settings' name."""
