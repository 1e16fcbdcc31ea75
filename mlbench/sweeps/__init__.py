"""Running a plan into an archive: here or through a launcher, afresh or from an earlier archive."""
