"""The exit statuses."""

DONE, BAD_INPUT, INCOMPLETE, INTERRUPTED = 0, 2, 3, 130
