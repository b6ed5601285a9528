"""The path of a message, and the services that features build on."""
