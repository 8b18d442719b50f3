"""From a trained model to a class and an object for each vertex."""
