"""Each tenant's bots."""
