"""Meshes and clouds in any format. Labels are tied to vertex order, so no reader merges, drops or reorders."""
