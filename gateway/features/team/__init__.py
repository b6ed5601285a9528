"""Words that one person has passed on to another."""
