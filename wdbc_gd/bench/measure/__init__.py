"""Checking and timing contestants, and the yardsticks that they are held against."""
