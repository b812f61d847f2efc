"""The vector side: what the core asks of a store, and how far it trusts the answer."""
