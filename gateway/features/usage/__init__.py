"""What was spent, and by whom."""
