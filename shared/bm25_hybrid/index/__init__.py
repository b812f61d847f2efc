"""The public keyword indexes: their common interface, and the embedded one."""
