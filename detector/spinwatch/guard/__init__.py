"""The guard that an orchestrator asks between steps, and the handoff that it returns."""
