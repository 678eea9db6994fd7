"""The model's own `forward`, and its own stages for replays."""
