"""What the model is shown of a chat's past."""
