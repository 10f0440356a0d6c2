"""The values that cross boundaries. They are frozen structs, which are built faster than dataclasses."""
