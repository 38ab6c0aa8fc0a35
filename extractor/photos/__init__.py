"""From folders and files to pixels."""
