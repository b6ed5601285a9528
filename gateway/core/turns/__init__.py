"""From a mailbox to an outbox."""
