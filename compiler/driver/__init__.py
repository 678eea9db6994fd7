"""Takes a spec through the compiler's parts, and is the only one that knows them all."""
