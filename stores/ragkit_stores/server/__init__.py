"""What the stores that run on another engine have in common."""
