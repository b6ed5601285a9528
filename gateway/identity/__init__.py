"""A name is not an identity: who each name in the config is, and so whose data it has."""
