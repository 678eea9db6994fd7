"""What a described model should give: its own network, and the spec's steps around it."""
