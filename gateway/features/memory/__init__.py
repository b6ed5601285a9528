"""Long-term memory, knowledge and search."""
