"""What each runtime takes, as data, and the one checker that holds a graph to it."""
