"""The buffer inside other libraries' training loops, and its ways to hold more rows."""
