"""Voice notes and pictures that the agent makes."""
