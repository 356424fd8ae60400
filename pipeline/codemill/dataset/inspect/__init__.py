"""Looking into a version: comparing, verifying, tracing, its card and its report."""
