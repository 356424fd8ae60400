"""One run from start to end: carrying out a plan, publishing, forecasting and rebuilding."""
