"""Reports on scanned runs, for programs and for people."""
