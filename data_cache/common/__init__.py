"""What every package shares: errors, safe writing, stored formats, progress and devices."""
