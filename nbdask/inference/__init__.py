"""Loading a model, and classifying rows in the calling thread."""
