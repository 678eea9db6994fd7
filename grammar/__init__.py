"""The `.det` syntax: text in, a tree with source spans out. The vocabulary is the compiler's."""
