"""The forms in which providers take a prompt and give an answer. No SDK is imported here."""
