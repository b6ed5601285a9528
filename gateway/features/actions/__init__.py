"""Tools that the config defines, each a request to the tenant's own HTTP API."""
