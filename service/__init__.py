"""The HTTP service, and the command line that joins all the packages."""
