"""Text to terms, for passages and queries alike."""
