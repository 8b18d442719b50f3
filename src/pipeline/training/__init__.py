"""Batches, augmentation, the loop with its checkpoints, and the fitting of learned scores."""
