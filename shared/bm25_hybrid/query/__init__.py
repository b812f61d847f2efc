"""Turns a query into weighted words. Nothing here shapes the index, so it may change freely."""
