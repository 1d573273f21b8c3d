"""Ways to start the flows: the command line, schedules and service files."""
