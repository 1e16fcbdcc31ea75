"""Running a plan: worker processes, turn-taking, checks and records."""
