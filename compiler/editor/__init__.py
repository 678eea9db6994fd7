"""The language server. It reads only text: it loads no model, and runs nobody's code."""
