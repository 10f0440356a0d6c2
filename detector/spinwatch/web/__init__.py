"""The live view: its pages, its API and the actions of people on call. Both HTTP servers serve it."""
