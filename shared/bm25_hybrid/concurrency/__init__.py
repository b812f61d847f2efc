"""Locks, threads and deadlines, all of which stay safe across a fork."""
