"""Where the sides meet: join, filter, confirm, fuse."""
