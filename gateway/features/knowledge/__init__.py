"""What owners add to the knowledge, in the console and in chat."""
