"""The working loop on files: teach from folders, label a heap, write the answers to a sheet, and sort."""
