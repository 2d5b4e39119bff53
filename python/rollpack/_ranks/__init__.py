"""Several learners in one run: where each is, their collectives, and which of them has died."""
