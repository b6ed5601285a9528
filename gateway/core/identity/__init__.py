"""Which tenant or person a name in the config is."""
