"""Setting a watch, or adding to the checklist, from chat. Heartbeats run both."""
