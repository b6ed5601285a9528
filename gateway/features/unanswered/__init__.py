"""The questions that the bot could not answer."""
