"""Measure how much of each step an agent had already seen. These are facts; the signals weigh them."""
