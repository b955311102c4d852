"""Reading the sections of a study file, with the command line's options applied."""
