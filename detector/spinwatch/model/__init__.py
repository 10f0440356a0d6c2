"""The values that cross boundaries. Those on the span path are structs, which are built faster than dataclasses."""
