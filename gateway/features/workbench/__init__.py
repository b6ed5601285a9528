"""The Python and npm packages that commands find."""
