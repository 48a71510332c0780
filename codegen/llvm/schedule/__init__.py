"""Decides how each map runs on a CPU: which axis takes the lanes, what the threads share, and the tiles."""
