"""What an index stores: postings in immutable segments, kept in memory or in a file."""
