"""The scripts behind `./dev docs`. Each has `files()`, which gives what it would write."""
