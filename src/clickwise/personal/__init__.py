"""A person's profile, its sources, and personal signals."""
