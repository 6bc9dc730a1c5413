"""Training time, and the accuracy of the models."""
