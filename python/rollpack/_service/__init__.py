"""The parts of `Server` and `Client`."""
