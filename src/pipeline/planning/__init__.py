"""From settings to jobs whose outputs are named by everything that makes them."""
