"""What runs for each request: from a user's evidence to a calibrated classifier."""
