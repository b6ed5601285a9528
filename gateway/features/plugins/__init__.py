"""Tools that other packages add."""
