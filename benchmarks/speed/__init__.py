"""Speed and size, as ratios to peers in one run."""
