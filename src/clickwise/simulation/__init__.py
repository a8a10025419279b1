"""Sites and users with known truth."""
