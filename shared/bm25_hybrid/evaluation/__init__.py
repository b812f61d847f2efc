"""Measure a retriever on labelled questions, and choose its settings from them."""
