"""Is this recipe valid? From YAML, a dict or objects to a plan of stages that are ready to run."""
