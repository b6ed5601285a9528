"""What a person or a room has pinned: names, language, time zone and notes."""
