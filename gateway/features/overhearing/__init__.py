"""What is said in a room without a mention of the bot."""
