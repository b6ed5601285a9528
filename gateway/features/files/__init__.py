"""Files and voice notes, in and out."""
