"""Erasure, retention and export."""
