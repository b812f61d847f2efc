"""A question to weighted words. Nothing here shapes the index, so it can change at any time."""
