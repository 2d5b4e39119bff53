"""How well the algorithms learn standard tasks, and how long they take."""
