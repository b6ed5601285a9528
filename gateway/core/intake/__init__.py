"""From a platform to a mailbox."""
