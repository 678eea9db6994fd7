"""The model's own `forward`, and its own stages for replays. It reads nothing from the program."""
