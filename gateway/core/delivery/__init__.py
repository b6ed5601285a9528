"""From an outbox to a platform."""
