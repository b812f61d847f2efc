"""Each backend's reader: the calls to its own client, written once for both adapters.

An adapter mixes one into its base class, and says where the client is and how records are
`converted`. No store's package is a dependency, so a module here is imported only for its store.
"""
