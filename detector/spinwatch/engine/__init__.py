"""Judge steps and emit events, in four stages: calls, routing, run and publishing. It does no I/O."""
