"""Those who answer in the bot's place: how they log in, and what they have done."""
