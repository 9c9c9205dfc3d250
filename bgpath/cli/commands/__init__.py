"""One module for each verb. Its docstring is its help, `configure` adds its arguments, and `run` does the work."""
