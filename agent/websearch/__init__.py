"""Searching the web, at a search service or through a model's provider."""
