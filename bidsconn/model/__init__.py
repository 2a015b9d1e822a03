"""What plugins see: regions, runs, participants, cohorts and results."""
