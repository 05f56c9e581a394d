"""What a source says about its rows: files, tables, names and labels."""
