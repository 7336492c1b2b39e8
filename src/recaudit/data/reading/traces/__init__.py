"""Tracing tools' files to a table with a row for each request and the answer that its user saw."""
