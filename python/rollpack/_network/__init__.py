"""Networks in PyTorch: the layers of a saved policy, and a user's own encoder in training."""
