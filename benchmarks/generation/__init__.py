"""Text generation, and encoders from `tracejit.models`."""
