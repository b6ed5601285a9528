"""The chat on a tenant's website: what its pages ask of the public listener."""
