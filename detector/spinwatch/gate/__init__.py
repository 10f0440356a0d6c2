"""The reflection gate: it admits a failure only if someone other than the agent confirmed it."""
