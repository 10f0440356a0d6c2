"""A small agent for `spinwatch demo`. Its model is a script; its tools, the SDK and the processor are real."""
