"""The engine with threads around it, as the span processor and the receiver both run it."""
