"""What outlives a process: baselines and the journal."""
