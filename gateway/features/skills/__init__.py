"""Skills that people teach in chat."""
