"""Sources that hold files: from listing them to the drafts of their partitions."""
