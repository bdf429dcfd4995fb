"""What every operation shares: the primitive factory, argument checks, sharding and loading."""
