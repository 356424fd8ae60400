"""Documents as text: the files that hold them, reading them from any version, and exports."""
