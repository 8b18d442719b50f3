"""scenelift: a class and an object for every point of an indoor 3D scan."""
