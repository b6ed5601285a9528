"""What a run may do once it has read outside content."""
