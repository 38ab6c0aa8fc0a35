"""The data structures that everything else is written in: episodes, spaces, networks and stored records."""
