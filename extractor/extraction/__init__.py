"""The batch job that embeds a folder into a cache, and resumes after a kill."""
