"""`mlbench plot`: an archive as a picture that can be read without its table."""
