# For a laptop: clip-b16, a small model and a short schedule.
preset: cpu
