"""Changes to a config file that leave its comments, order, includes and variables alone."""
