"""Reading the spreadsheets that describe classes: attributes, descriptions and splits."""
