"""Why each passage was returned, or was not."""
