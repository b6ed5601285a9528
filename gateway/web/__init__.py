"""What the admin listener serves: the console, the API and metrics."""
