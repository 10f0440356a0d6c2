"""Pure functions on users' text. Every pattern here takes linear time, on text of bounded length."""
