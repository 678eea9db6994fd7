"""The few things that every part of the compiler shares."""
