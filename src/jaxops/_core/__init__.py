"""Code that all operations share: the primitive factory, argument checks, sharding and loading."""
