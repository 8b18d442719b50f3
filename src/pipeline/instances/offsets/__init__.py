"""Objects as clusters of the centres and embeddings that their points predict (CLIP-cRSE, section 3.5)."""
