"""From settings to steps, wherever that does not depend on the model's library."""
