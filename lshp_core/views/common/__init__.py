"""Code that the views of several features share."""
