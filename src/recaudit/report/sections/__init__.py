"""The sections of the audit's page. A module draws its section and states the findings that rest on it."""
