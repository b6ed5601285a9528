"""Who is let in, and where they can be reached."""
